import { createServer, request as forward } from "node:http";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream";
import type { Browser, Page } from "playwright-core";
import { expect, onTestFinished } from "vitest";
import { test as base } from "../support/berth.js";
import { launchChromium } from "../support/chromium.js";

/** As long as `expect.poll` waits: it only catches a hang. */
const WAIT_MS_MAX = 20_000;

/** Lists, as they happen, the things that the page must never do. */
async function watchForFaults(page: Page) {
  const faults: string[] = [];
  let origin: string | undefined;
  page.on("pageerror", (error) => faults.push(`threw ${error.stack}`));
  page.on("request", (request) => {
    const asked = new URL(request.url()).origin;
    if (asked !== (origin ??= asked)) faults.push(`requested ${request.url()}`);
  });
  await page.exposeFunction("reportFault", (fault: string) => faults.push(fault));
  await page.addInitScript(`addEventListener("securitypolicyviolation", (event) =>
    reportFault("violated " + event.effectiveDirective + " with " + event.blockedURI))`);
  return faults;
}

/** Serves an HTTP port under `/berth/`, with these headers in place of the browser's, and gives that URL. */
export async function proxyTo(address: string, changes = {}) {
  const proxy = createServer((request, response) => {
    if (!request.url.startsWith("/berth/")) return void response.writeHead(404).end();
    const options = { method: request.method, headers: { ...request.headers, ...changes } };
    const onward = forward(`http://${address}${request.url.slice("/berth".length)}`, options, (answer) =>
      pipeline(answer, response.writeHead(answer.statusCode, answer.headers), () => {}),
    );
    request.pipe(onward).on("error", () => response.destroy());
  });
  await new Promise<void>((resolve) => proxy.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => proxy.close().closeAllConnections());
  return `http://127.0.0.1:${(proxy.address() as AddressInfo).port}/berth/`;
}

export const test = base.extend<{ browser: Browser | undefined; page: Page }>({
  browser: [
    // eslint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from its first parameter.
    async ({}, use) => {
      const browser = await launchChromium();
      await use(browser);
      await browser?.close();
    },
    { scope: "file" },
  ],
  /** A tab with storage of its own. The test fails if it throws, breaks its policy or asks another origin. */
  page: async ({ browser, skip }, use) => {
    if (!browser) return skip("chromium is not on PATH, and CHROMIUM is not set");
    // The secure servers' certificates come from the tests' own authority.
    const context = await browser.newContext({ ignoreHTTPSErrors: true });
    context.setDefaultTimeout(WAIT_MS_MAX);
    const page = await context.newPage();
    const faults = await watchForFaults(page);
    await use(page);
    await context.close();
    expect(faults).toEqual([]);
  },
});
