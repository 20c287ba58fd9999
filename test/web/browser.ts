import { createServer, request as forward, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import { pipeline } from "node:stream";
import type { Browser, Page } from "playwright-core";
import { describe, expect, onTestFinished } from "vitest";
import { test as base } from "../sandboxes/support.js";
import { launchChromium } from "../support/chromium.js";
import { expectNothingAside } from "./locators.js";

/** As long as `expect.poll` waits: it only catches a hang. */
const WAIT_MS_MAX = 60_000;
const DESKTOP = { width: 1280, height: 800 };
export const PHONE = { width: 390, height: 844 };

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

/** Serves on a free loopback port until the test ends, and gives its origin. */
export async function serve(listener: RequestListener) {
  const server = createServer(listener);
  await new Promise<void>((resolve) => server.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Serves an HTTP port under `/berth/`, with these headers in place of the browser's, and gives that URL. */
export async function proxyTo(address: string, changes = {}) {
  const origin = await serve((request, response) => {
    if (!request.url.startsWith("/berth/")) return void response.writeHead(404).end();
    const options = { method: request.method, headers: { ...request.headers, ...changes } };
    const onward = forward(`http://${address}${request.url.slice("/berth".length)}`, options, (answer) =>
      pipeline(answer, response.writeHead(answer.statusCode, answer.headers), () => {}),
    );
    request.pipe(onward).on("error", () => response.destroy());
  });
  return `${origin}/berth/`;
}

/** Keeps the page's calls of one method from the server, until they are released. */
export async function holdCalls(page: Page, method: string) {
  let release!: () => void;
  const released = new Promise<void>((resolve) => (release = resolve));
  await page.route(`**/${method}`, (route) => released.then(() => route.continue()));
  return { release };
}

export const test = base.extend<{
  viewport: typeof PHONE;
  chromium: Browser | undefined;
  browser: Browser;
  page: Page;
}>({
  viewport: DESKTOP,
  chromium: [
    // eslint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from its first parameter.
    async ({}, use) => {
      const browser = await launchChromium();
      await use(browser);
      await browser?.close();
    },
    { scope: "file" },
  ],
  browser: ({ chromium, skip }, use) =>
    chromium ? use(chromium) : skip("chromium is not on PATH, and CHROMIUM is not set"),
  /** A tab with storage of its own. The test fails if it throws, breaks its policy, asks another origin or ends too wide. */
  page: async ({ browser, viewport }, use) => {
    // The secure servers' certificates come from the tests' own authority.
    const context = await browser.newContext({ ignoreHTTPSErrors: true, viewport, locale: "en-US" });
    context.setDefaultTimeout(WAIT_MS_MAX);
    const page = await context.newPage();
    const faults = await watchForFaults(page);
    await use(page);
    await expectNothingAside(page).finally(() => context.close());
    expect(faults).toEqual([]);
  },
});

/** Runs some tests on a desktop's screen, and again on a phone's. */
export function atBothWidths(tests: () => void) {
  describe.for([DESKTOP, PHONE])("at $width px", (viewport) => {
    test.override({ viewport });
    tests();
  });
}
