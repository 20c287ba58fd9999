import { expect } from "vitest";
import { names, ref } from "../support/driver.js";
import { atBothWidths, holdCalls, test } from "./browser.js";
import {
  countReloads,
  focused,
  goTo,
  hashOf,
  heading,
  link,
  open,
  rowNames,
  section,
  table,
  text,
  texts,
} from "./locators.js";

atBothWidths(() => {
  test("filters live in the URL, so they outlast a reload and Back undoes them", async ({ page, berth }) => {
    await berth.registeredWorker("match", { labels: { zone: "a" } });
    await berth.registeredWorker("other-class", { labels: { zone: "a" }, sandboxClass: "microvm" });
    await berth.registeredWorker("other-zone", { labels: { zone: "b" } });
    await open(page, berth, "#/workers");
    const labels = page.getByLabel("Labels", { exact: true });
    await page.getByLabel("Class", { exact: true }).fill("gvisor ");
    await labels.fill("zone in (a,c)");
    await labels.press("Enter");
    await texts(rowNames(page, "Workers")).toEqual(["match"]);
    expect(hashOf(page)).toBe("#/workers?class=gvisor&labels=zone+in+%28a%2Cc%29");

    await page.reload();
    await texts(rowNames(page, "Workers")).toEqual(["match"]);
    expect(await labels.inputValue()).toBe("zone in (a,c)");

    await page.goBack();
    await texts(rowNames(page, "Workers")).toEqual(["match", "other-class", "other-zone"]);
    expect(await labels.inputValue()).toBe("");
  });

  test("Back returns to the scroll position and the link that was followed", async ({ page, berth }) => {
    await Promise.all(names("w", 50).map((name) => berth.registeredWorker(name)));
    await open(page, berth, "#/workers");
    const scrolled = () => page.evaluate("scrollY");
    const row = link(table(page, "Workers"), "w45");
    await section(page, "Map").getByRole("toolbar").waitFor();
    await row.focus();
    const top = await scrolled();
    expect(top).toBeGreaterThan(500);
    await page.keyboard.press("Enter");
    await text(section(page, "Summary")).toContain("Idle");
    expect(await scrolled()).toBe(0);

    await page.goBack();
    await expect.poll(scrolled).toBe(top);
    await texts(focused(page)).toEqual(["w45"]);
  });

  test("the Go box finds a worker or an actor by its bare name, and lists several", async ({
    page,
    berth,
  }) => {
    await Promise.all([berth.worker("w1"), berth.worker("twin"), berth.atespace("team"), berth.template()]);
    for (const path of ["team/a1", "twin", "team/twin"]) await berth.actor(path);
    await open(page, berth, "#/");
    for (const [typed, title] of [
      [" w1 ", "Worker w1"],
      ["default/twin", "Actor default/twin"],
      ["a/b/c", "No such page"],
      ["a1", "Actor team/a1"],
    ]) {
      await goTo(page, typed);
      await heading(page, title).waitFor();
    }
    await page.goBack();
    await heading(page, "No such page").waitFor();

    await goTo(page, "twin");
    await texts(page.getByRole("main").getByRole("link")).toEqual([
      "Worker twin",
      "Actor default/twin",
      "Actor team/twin",
    ]);
    for (const name of ["nobody", "Not_a_name"]) {
      await goTo(page, name);
      await text(section(page, `Named “${name}”`)).toContain("No worker or actor");
    }
  });
});

test("arrow keys in a filter's menu add one entry to the history, and old rows are dimmed until new ones come", async ({
  page,
  berth,
}) => {
  await berth.worker("w1");
  // Otherwise a held call could reach its deadline, which clears the old rows.
  await page.clock.pauseAt(Date.now() + 86_400_000);
  await open(page, berth, "#/workers");
  await texts(rowNames(page, "Workers")).toEqual(["w1"]);
  const list = await holdCalls(page, "FindWorkers");
  await page.getByLabel("Standing").focus();
  for (const slug of ["idle", "some-room", "no-room"]) {
    await page.keyboard.press("ArrowDown");
    await expect.poll(() => hashOf(page)).toBe(`#/workers?standing=${slug}`);
  }
  const stale = section(page, "List").locator("[aria-busy=true]");
  await texts(stale.getByRole("rowheader")).toEqual(["w1"]);
  await expect
    .poll(() => stale.evaluate((each) => each.computedStyleMap().get("opacity").value))
    .toBeLessThan(0.5);
  list.release();
  await text(section(page, "List")).toContain("No worker matches");
  await texts(stale).toEqual([]);
  await page.goBack();
  expect(hashOf(page)).toBe("#/workers");
});

test("the keyboard alone leads from the overview through the map to a worker", async ({ page, berth }) => {
  for (const name of ["w1", "w2", "w3"]) await berth.registeredWorker(name);
  const focusedName = () => focused(page).evaluate((element) => element.ariaLabel ?? element.textContent);
  async function tabTo(name: string) {
    const passed = [];
    while (passed.at(-1) !== name) {
      expect(passed.length, `Tab went through ${passed.join(", ")}`).toBeLessThan(30);
      await page.keyboard.press("Tab");
      passed.push(await focusedName());
    }
    return passed;
  }

  await open(page, berth, "#/");
  await heading(page, "Overview").waitFor();
  expect(await tabTo("Workers")).toEqual(["Skip to content", "Overview", "Workers"]);
  await page.keyboard.press("Enter");
  await section(page, "Map").getByRole("toolbar").waitFor();
  await tabTo("w1: 0% booked");
  for (const key of ["End", "ArrowLeft"]) await page.keyboard.press(key);
  expect(await focusedName()).toBe("w2: 0% booked");
  await page.keyboard.press("Enter");
  await heading(page, "Worker w2").waitFor();
  await texts(focused(page).getByRole("heading", { level: 1 })).toEqual(["Worker w2"]);
});

test("the skip link keeps the view", async ({ page, berth }) => {
  await open(page, berth, "#/actors");
  await heading(page, "Actors").waitFor();
  for (const key of ["Tab", "Enter"]) await page.keyboard.press(key);
  await texts(focused(page).getByRole("heading", { level: 1 })).toEqual(["Actors"]);
  expect(hashOf(page)).toBe("#/actors");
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
  // More than one search reads.
  const atespaces = names("t", 257).sort();
  await Promise.all(atespaces.map((name) => berth.atespace(name)));
  const actors = atespaces.map((name) => `${name}/a`);
  await Promise.all(actors.map((path) => berth.actor(path)));
  await berth.control.createActor({
    actor: { metadata: ref("t99/z"), actorTemplate: ref("web"), labels: { rare: "yes" } },
  });
  await open(page, berth, "#/actors");
  await link(page, "t0/a").waitFor();
  await link(page, "Next page").click();
  await texts(rowNames(page, "Actors")).toEqual(actors.slice(50, 100));

  await open(page, berth, "#/actors?labels=rare");
  await link(page, "Look further").click();
  await texts(rowNames(page, "Actors")).toEqual(["t99/z"]);
});

test("it says when it has lost the server, keeps what it showed, and recovers", async ({ page, berth }) => {
  await berth.registeredWorker("w1");
  await open(page, berth, "#/");
  const reloads = countReloads(page);
  await texts(rowNames(page, "Capacity")).toEqual(["gvisor", "default"]);
  await texts(page.getByRole("alert")).toEqual([]);

  await berth.stop();
  await text(page.getByRole("alert")).toMatch(
    /Lost the server\. Showing data from \w{3} \d+, \d{4}, \d+:\d\d/,
  );
  await texts(rowNames(page, "Capacity")).toEqual(["gvisor", "default"]);

  await berth.restartInPlace();
  await berth.registeredWorker("w2", { sandboxClass: "microvm" });
  await texts(rowNames(page, "Capacity")).toContain("microvm");
  await texts(page.getByRole("alert")).toEqual([]);
  expect(reloads()).toBe(0);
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
