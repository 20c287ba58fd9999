import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { webFiles } from "../../src/server/pages/web-files.js";
import { test } from "../support/berth.js";
import { startSecure } from "../support/secure-berth.js";
import { openHttpCall } from "../support/wire.js";

const TYPES = { js: "text/javascript; charset=utf-8", css: "text/css; charset=utf-8", svg: "image/svg+xml" };

async function statusOf(berth, path, headers = {}) {
  const call = openHttpCall(berth.httpAddress, "/", headers, "GET");
  // Set here, since a URL would resolve its dots.
  call.request.path = path;
  call.request.end();
  return (await call.response).status;
}

test("the page is never cached, and may load and run only its own files", async ({ shared }) => {
  const { status, headers } = await shared.fetch("/?from=bookmark");
  expect(status).toBe(200);
  expect(Object.fromEntries(headers)).toMatchObject({
    "content-type": "text/html; charset=utf-8",
    "cache-control": "no-store",
    "content-security-policy":
      "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
  });
});

test("each file that the page names is served with its type, to be cached for good", async ({ shared }) => {
  const files = [...(await (await shared.fetch("/")).text()).matchAll(/(?:src|href)="\.(\/[^"]+\.(\w+))"/g)];
  expect(files.map(([, , extension]) => extension)).toEqual(expect.arrayContaining(["js", "css"]));
  for (const [, path, extension] of files) {
    expect(Object.fromEntries((await shared.fetch(path)).headers), path).toMatchObject({
      "content-type": TYPES[extension],
      "cache-control": "max-age=31536000, immutable",
    });
  }
});

test.for(["/assets/", "/assets/none.js", "/../../package.json", "/assets/%2e%2e/%2e%2e/src/index.js"])(
  "%s is not found",
  async (path, { shared }) => {
    expect(await statusOf(shared, path)).toBe(404);
  },
);

test.for([{ origin: "https://pages.example" }, { host: "pages.example" }])(
  "the page is refused to %o",
  async (headers, { shared }) => {
    expect(await statusOf(shared, "/", headers)).toBe(403);
  },
);

test("under a policy the page needs no credentials", async () => {
  expect((await (await startSecure()).get("/")).status).toBe(200);
});

test("where the page is not built, / says how to build it", () => {
  const empty = mkdtempSync(join(tmpdir(), "berth-web-"));
  onTestFinished(() => rmSync(empty, { recursive: true }));
  expect(webFiles(empty).get("/")!.render()).toEqual({
    status: 404,
    body: expect.stringContaining("npm run build"),
  });
});
