import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/kubernetes/*.test.ts"],
    globalSetup: "test/kubernetes/control-plane.ts",
    // The files share one control plane, whose Nodes and outages would reach each other's tests.
    fileParallelism: false,
    isolate: false,
    // Generous, since a timeout here only catches a hang: no test measures speed.
    testTimeout: 240_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 60_000, interval: 100 } },
  },
});
