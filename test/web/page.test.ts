import type { Locator, Page } from "playwright-core";
import { expect, vi } from "vitest";
import { SandboxPhase } from "../../src/index.js";
import { outcome } from "../support/refusals.js";
import { sha256, startSecure } from "../support/secure-berth.js";
import { test } from "./browser.js";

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
