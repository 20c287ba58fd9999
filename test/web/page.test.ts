import type { Locator, Page } from "playwright-core";
import { expect, onTestFinished, vi } from "vitest";
import { SandboxPhase } from "../../src/index.js";
import { evacuate } from "../support/capacity.js";
import { names } from "../support/driver.js";
import { outcome } from "../support/refusals.js";
import { authority, sha256, startSecure, user } from "../support/secure-berth.js";
import { proxyTo, test } from "./browser.js";

// One file, so that one browser serves every test.

const HTML = `<img src="/x" onerror="alert(1)"><script>alert(2)</script></pre><b>&amp;</b>`;
const INJECTED = "main :is(img, script, b)";

const open = (page: Page, berth, hash: string) => page.goto(`http://${berth.httpAddress}/${hash}`);
const section = (page: Page, name: string) => page.getByRole("region", { name, exact: true });
const link = (page: Page, name: string) => page.getByRole("link", { name, exact: true });
const heading = (page: Page, name: string) => page.getByRole("heading", { name, level: 1, exact: true });
const table = (page: Page, name: string) => page.getByRole("table", { name, exact: true });
const rowNames = (page: Page, name: string) => table(page, name).getByRole("rowheader");
const focused = (page: Page) => page.locator(":focus");

/** The text of each match, polled until an assertion on it holds. */
const texts = (locator: Locator) => expect.poll(() => locator.allTextContents());
/** The text of all matches together. */
const text = (locator: Locator) => expect.poll(async () => (await locator.allTextContents()).join("\n"));

/** From here on, the function that it returns says how often the page has been loaded again. */
function countReloads(page: Page) {
  let reloads = 0;
  page.on("domcontentloaded", () => reloads++);
  return () => reloads;
}

async function signIn(page: Page, token: string) {
  await page.getByLabel("Token").fill(token);
  await page.keyboard.press("Enter");
}

test("a worker appears with no class, gains one as it registers, and fills as actors resume", async ({
  page,
  berth,
}) => {
  await berth.template();
  await open(page, berth, "#/workers");
  const reloads = countReloads(page);
  await text(section(page, "List")).toContain("no workers yet");
  const cells = table(page, "Workers").getByRole("cell");
  const row = (sandboxClass, standing, slots) => [sandboxClass, "edge", standing, slots, "–", "–", "–"];
  const tile = (group, name) => page.getByRole("group", { name: group }).getByRole("link", { name });

  await berth.worker("w1", { pool: "edge" });
  await texts(cells).toEqual(row("–", "Unregistered", "–"));
  await tile("Unregistered", "w1").waitFor();

  await berth.register("w1", { sandboxClass: "gvisor", actors: 2 });
  await texts(cells).toEqual(row("gvisor", "Idle", "0 / 2 0%"));

  await berth.runningActor("a1");
  await berth.runningActor("a2");
  await texts(cells).toEqual(row("gvisor", "Full", "2 / 2 100%"));
  await tile("gvisor", "w1: 100% booked").waitFor();
  expect(reloads()).toBe(0);
});

test("filters live in the URL, so they outlast a reload and Back undoes them", async ({ page, berth }) => {
  await berth.registeredWorker("match", { labels: { zone: "a" } });
  await berth.registeredWorker("other-class", { labels: { zone: "a" }, sandboxClass: "microvm" });
  await berth.registeredWorker("other-zone", { labels: { zone: "b" } });
  await open(page, berth, "#/workers");
  const labels = page.getByLabel("Labels", { exact: true });
  await page.getByLabel("Class", { exact: true }).fill("gvisor");
  await labels.fill("zone in (a,c)");
  await labels.press("Enter");
  await texts(rowNames(page, "Workers")).toEqual(["match"]);
  expect(new URL(page.url()).hash).toBe("#/workers?class=gvisor&labels=zone+in+%28a%2Cc%29");

  await page.reload();
  await texts(rowNames(page, "Workers")).toEqual(["match"]);
  expect(await labels.inputValue()).toBe("zone in (a,c)");

  await page.goBack();
  await texts(rowNames(page, "Workers")).toEqual(["match", "other-class", "other-zone"]);
  expect(await labels.inputValue()).toBe("");
});

test("an actor's view gives the scheduler's reasons, and follows it to a worker", async ({ page, berth }) => {
  await berth.worker("unregistered");
  await berth.registeredWorker("w1", { actors: 1 });
  await berth.template();
  await berth.runningActor("first");
  expect(await outcome(berth.runningActor("second"))).toBe("FLEET_FULL");
  const { summary, exclusions } = await berth.explain("second");
  expect(exclusions).toHaveLength(2);

  await open(page, berth, "#/actors/default/second");
  await text(section(page, "Placement")).toContain(summary);
  await texts(section(page, "Placement").getByRole("listitem")).toEqual([
    "All workers 2",
    ...exclusions.map(({ description }) => `${description} −1`),
    "Workers that fit 0",
  ]);

  await berth.suspend("first");
  await berth.resume("second");
  await texts(section(page, "Summary").getByRole("link")).toEqual(["w1"]);
});

test("HTML in a runtime attribute, a log line, a crash message or the URL stays text", async ({
  page,
  berth,
}) => {
  const expectAsText = async (locator: Locator) => {
    await text(locator).toContain(HTML);
    expect(await page.locator(INJECTED).count()).toBe(0);
  };
  // A label can hold no markup, so the most that it has is its punctuation.
  await expect(berth.worker("w0", { labels: { note: HTML } })).rejects.toThrow('labels["note"]');
  const agent = await berth.agent("w1", { labels: { "example.com/a_b": "x.y-z" } });
  const version = { schemaVersion: "1", attributes: [{ key: "kernel", value: HTML }] };
  await berth.workerService.registerWorker({
    worker: { name: "w1" },
    capacity: { actors: 1 },
    defaultRuntime: { sandboxClass: "gvisor", version },
  });
  await berth.runnableTemplate();
  await berth.runningActor("a1");

  await open(page, berth, "#/workers/w1");
  await expectAsText(section(page, "Capacity and runtimes"));
  await text(section(page, "Summary")).toContain("example.com/a_b=x.y-z");

  await link(page, "default/a1").click();
  await page.getByRole("button", { name: "Show output" }).click();
  const { id } = await vi.waitUntil(() => agent.sent("output")[0], { timeout: 20_000 });
  agent.send({ case: "output", value: { id, output: Buffer.from(`${HTML}\n`) } });
  await expectAsText(section(page, "Output"));

  agent.answer(await agent.sandboxOf("a1"), { phase: SandboxPhase.FAILED, reason: "Exited", message: HTML });
  await expectAsText(section(page, "Crash"));

  await open(page, berth, `#/workers?${new URLSearchParams({ [HTML]: "x" })}`);
  await heading(page, "No such page").waitFor();
  await expectAsText(page.getByRole("main"));
});

test("it says when it has lost the server, keeps what it showed, and recovers", async ({ page, berth }) => {
  await berth.registeredWorker("w1");
  await open(page, berth, "#/");
  const reloads = countReloads(page);
  await texts(rowNames(page, "Capacity")).toEqual(["gvisor", "default"]);
  await texts(page.getByRole("alert")).toEqual([]);

  await berth.stop();
  await text(page.getByRole("alert")).toContain("Lost the server");
  await texts(rowNames(page, "Capacity")).toEqual(["gvisor", "default"]);

  await berth.restartInPlace();
  await berth.registeredWorker("w2", { sandboxClass: "microvm" });
  await texts(rowNames(page, "Capacity")).toContain("microvm");
  await texts(page.getByRole("alert")).toEqual([]);
  expect(reloads()).toBe(0);
});

test("an expired token leads to a prompt, and a new one back to the same view", async ({ page }) => {
  const secure = await startSecure();
  await secure.admin.worker("w1");
  await page.goto(`https://${secure.address("http")}/#/workers/w1`);
  await signIn(page, "secret-admin");
  await text(section(page, "Summary")).toContain("Unregistered");

  const tokens = [{ name: "admin", sha256: sha256("secret-admin"), expires: "2020-01-01T00:00:00Z" }];
  await secure.setPolicy({
    tokens,
    bindings: [{ role: "admin", subjects: ["token:admin", "jwt:k8s:admin"] }],
  });
  await text(page.getByRole("alert")).toContain("has expired");
  expect(await section(page, "Summary").count()).toBe(0);

  await signIn(page, await secure.issuer.sign({ sub: "admin" }));
  await text(section(page, "Summary")).toContain("Unregistered");
  expect(page.url()).toBe(`https://${secure.address("http")}/#/workers/w1`);
});

test("a tenant sees its own actors, and neither another's nor the workers", async ({ page }) => {
  const secure = await startSecure();
  await secure.admin.worker("w1");
  for (const atespace of ["team-a", "team-b"]) {
    await secure.admin.atespace(atespace);
    await secure.admin.template(`${atespace}/web`);
    await secure.admin.actor(`${atespace}/a1`, { template: `${atespace}/web` });
  }
  const visit = (hash) => page.goto(`https://${secure.address("http")}/${hash}`);
  await visit("#/actors");
  await signIn(page, "secret-viewer");
  await texts(rowNames(page, "Actors")).toEqual(["team-a/a1"]);
  await texts(rowNames(page, "Actors by atespace")).toEqual(["team-a"]);

  for (const [hash, title] of [
    ["#/actors/team-b/a1", "Actor team-b/a1"],
    ["#/workers", "Workers"],
    ["#/", "Overview"],
  ]) {
    await visit(hash);
    await heading(page, title).waitFor();
    await text(page.getByRole("main")).toContain("Your role does not allow this");
    expect(await page.getByRole("main").textContent()).not.toMatch(/w1|team-b\/web/);
  }
});

test("the keyboard alone leads from the overview through the map to a worker", async ({ page, berth }) => {
  for (const name of ["w1", "w2", "w3"]) await berth.registeredWorker(name);
  const focusedName = () => focused(page).evaluate((element) => element.ariaLabel ?? element.textContent);
  async function tabTo(name: string) {
    const passed = [];
    while (passed.at(-1) !== name) {
      expect(passed.length, `Tab went through ${passed.join(", ")}`).toBeLessThan(20);
      await page.keyboard.press("Tab");
      passed.push(await focusedName());
    }
    return passed;
  }

  await open(page, berth, "#/");
  await heading(page, "Overview").waitFor();
  expect(await tabTo("Workers")).toEqual(["Skip to content", "Overview", "Workers"]);
  await page.keyboard.press("Enter");
  await section(page, "Map").waitFor();
  await tabTo("w1: 0% booked");
  for (const key of ["End", "ArrowLeft"]) await page.keyboard.press(key);
  expect(await focusedName()).toBe("w2: 0% booked");
  await page.keyboard.press("Enter");
  await heading(page, "Worker w2").waitFor();
  await texts(focused(page).getByRole("heading", { level: 1 })).toEqual(["Worker w2"]);
});

test("the skip link keeps the view, and the Go box leads to a worker or an actor", async ({
  page,
  berth,
}) => {
  await berth.registeredWorker("w1");
  await berth.template();
  await berth.runningActor("a1");
  await open(page, berth, "#/actors");
  await heading(page, "Actors").waitFor();
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  await texts(focused(page).getByRole("heading", { level: 1 })).toEqual(["Actors"]);
  expect(new URL(page.url()).hash).toBe("#/actors");

  for (const [typed, title] of [
    [" w1 ", "Worker w1"],
    ["default/a1", "Actor default/a1"],
    ["a/b/c", "No such page"],
  ]) {
    await page.getByRole("search").getByRole("textbox").fill(typed);
    await page.keyboard.press("Enter");
    await heading(page, title).waitFor();
  }
});

test("the pages of a list hold each row once, and a long search goes on when asked", async ({
  page,
  berth,
}) => {
  const workers = names("w", 51).sort();
  await Promise.all(workers.map((name) => berth.worker(name)));
  await open(page, berth, "#/workers");
  await texts(rowNames(page, "Workers")).toEqual(workers.slice(0, 50));
  await link(page, "Next page").click();
  await texts(rowNames(page, "Workers")).toEqual(workers.slice(50));

  await berth.template();
  await berth.template("rare", { sandboxClass: "microvm" });
  const actors = names("a", 4000).sort();
  for (let from = 0; from < actors.length; from += 100)
    await Promise.all(actors.slice(from, from + 100).map((name) => berth.actor(name)));
  await berth.actor("z", { template: "rare" });
  await open(page, berth, "#/actors");
  await link(page, "default/a0").waitFor();
  await link(page, "Next page").click();
  await texts(rowNames(page, "Actors")).toEqual(actors.slice(50, 100).map((name) => `default/${name}`));

  await open(page, berth, "#/actors?class=microvm");
  await link(page, "Look further").click();
  await texts(rowNames(page, "Actors")).toEqual(["default/z"]);
});

test("of many atespaces those in trouble are shown, and any can be named", async ({ page, berth }) => {
  await Promise.all([...names("t", 25), "z"].map((name) => berth.atespace(name)));
  await berth.template();
  await berth.registeredWorker("w1");
  await berth.runningActor("z/crashed");
  await berth.control.deleteWorker({ worker: { name: "w1" } });
  for (const name of ["t9/a1", "t9/a2"]) await berth.actor(name);
  const rows = rowNames(page, "Actors by atespace");
  await open(page, berth, "#/actors");
  await text(section(page, "Actors by atespace")).toContain("20 of 27 atespaces");
  expect(await rows.count()).toBe(20);
  expect((await rows.allTextContents()).slice(0, 3)).toEqual(["z", "t9", "default"]);

  await open(page, berth, "#/actors?atespace=t8");
  await texts(rows).toEqual(["t8"]);
  await open(page, berth, "#/actors?atespace=typo");
  await text(section(page, "Actors by atespace")).toContain("no atespace named “typo”");
});

test("a worker's view follows its evacuation", async ({ page, berth }) => {
  await berth.registeredWorker("w1");
  await berth.template();
  await berth.runningActor("a1");
  await open(page, berth, "#/workers/w1");
  await evacuate(berth, "w1");
  await text(table(page, "Moves")).toMatch(/default\/a1Blocked/);
  await berth.registeredWorker("w2");
  await text(section(page, "Evacuation")).toContain("1 moved, 0 remaining");
});

test("a hidden tab lets go of its watch, and catches up when it is shown", async ({ page, berth }) => {
  // A headless browser shows every tab.
  const hide = (hidden: boolean) =>
    page.evaluate(`Object.defineProperty(document, "hidden", { value: ${hidden}, configurable: true });
      document.dispatchEvent(new Event("visibilitychange"))`);
  const watches = () => expect.poll(async () => (await berth.fetch("/metrics")).text());
  await berth.worker("w1");
  await open(page, berth, "#/workers/w1");
  await watches().toContain("\nberth_watches_open 1\n");
  await hide(true);
  await watches().toContain("\nberth_watches_open 0\n");
  await berth.register("w1");
  await hide(false);
  await text(section(page, "Summary")).toContain("Idle");
});

test("a client certificate needs no token", async ({ browser, skip }) => {
  if (!browser) return skip("chromium is not on PATH, and CHROMIUM is not set");
  const secure = await startSecure();
  await secure.admin.worker("w1");
  const origin = `https://${secure.address("http")}`;
  const { cert, key } = await authority.client(user("controller"));
  const clientCertificates = [{ origin, cert: Buffer.from(cert), key: Buffer.from(key) }];
  const page = await browser.newPage({ ignoreHTTPSErrors: true, clientCertificates });
  onTestFinished(() => page.close());
  await page.goto(`${origin}/#/workers`);
  await texts(rowNames(page, "Workers")).toEqual(["w1"]);
});

test("it works under a proxy's path prefix", async ({ page, berth }) => {
  await berth.worker("w1");
  await page.goto(`${await proxyTo(berth.httpAddress)}#/workers`);
  await link(page, "w1").click();
  await text(section(page, "Summary")).toContain("Unregistered");
  await berth.register("w1");
  await text(section(page, "Summary")).toContain("Idle");
});

test("a proxy that replaces the Host header is named as the fault", async ({ page, berth }) => {
  await page.goto(await proxyTo(berth.httpAddress, { host: berth.httpAddress }));
  await text(section(page, "Capacity")).toContain("must pass on the browser's Host header");
  await texts(page.getByRole("alert")).toEqual([]);
});
