import { existsSync, readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, extname, join, relative, sep } from "node:path";
import type { Page, Pages, Reply } from "../listeners/http-listener.js";

/** Found through the package's own name, which holds for compiled code and for source alike. */
const BUILT = join(dirname(createRequire(import.meta.url).resolve("berth/package.json")), "dist", "web");

/**
 * The page shows what tenants and agents wrote, so it may run and load nothing but its own files. It has buttons
 * that delete, so no other page may frame it.
 */
const CONTENT_SECURITY_POLICY = [
  "default-src 'none'",
  "script-src 'self'",
  "style-src 'self'",
  "img-src 'self'",
  "connect-src 'self'",
  "base-uri 'none'",
  "form-action 'none'",
  "frame-ancestors 'none'",
  "require-trusted-types-for 'script'",
].join("; ");

const CONTENT_TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".svg": "image/svg+xml",
  ".png": "image/png",
};

const NOT_BUILT: Reply = {
  status: 404,
  body: "the web page is not built; run `npm run build`, then restart the server\n",
};

/**
 * The web page's files, read once, so that no request ever names a path on disk. They need no
 * credentials, since it is the page that asks for a token.
 */
export function webFiles(directory = BUILT): Pages {
  if (!existsSync(join(directory, "index.html"))) return new Map([["/", pageOf("/", NOT_BUILT)]]);
  return new Map(
    readdirSync(directory, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map(({ parentPath, name }) => {
        const file = join(parentPath, name);
        const path = `/${relative(directory, file).replaceAll(sep, "/")}`;
        return [path === "/index.html" ? "/" : path, pageOf(path, replyOf(path, readFileSync(file)))];
      }),
  );
}

/**
 * A browser names its Origin when it fetches a script. Were that refused, as behind a proxy that replaces the
 * Host header, the page would stay blank and could not say why. Every installation has the same assets.
 */
function pageOf(path: string, reply: Reply): Page {
  return { public: path.startsWith("/assets/"), render: () => reply };
}

function replyOf(path: string, body: Buffer): Reply {
  return {
    status: 200,
    body,
    contentType: CONTENT_TYPES[extname(path)] ?? "application/octet-stream",
    headers: {
      // An asset's name holds a hash of its content.
      "cache-control": path.startsWith("/assets/") ? "max-age=31536000, immutable" : "no-store",
      "content-security-policy": CONTENT_SECURITY_POLICY,
      // A site that opened the page could otherwise steer its window to another actor just before a click.
      "cross-origin-opener-policy": "same-origin",
      "referrer-policy": "no-referrer",
    },
  };
}
