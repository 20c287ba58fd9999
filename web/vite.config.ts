import { defineConfig } from "vite";

export default defineConfig({
  // Relative addresses keep the page working under a proxy's path prefix.
  base: "./",
  publicDir: false,
  build: {
    outDir: "../dist/web",
    emptyOutDir: true,
    // The content security policy allows no data: URL.
    assetsInlineLimit: 0,
    modulePreload: false,
  },
});
