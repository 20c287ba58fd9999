import { expect } from "vitest";
import { WorkerState } from "../../src/index.js";
import { enqueue } from "../support/capacity.js";
import { hostOf, names } from "../support/driver.js";
import { atBothWidths, holdCalls, test } from "./browser.js";
import {
  actions,
  answer,
  button,
  column,
  countReloads,
  expectNothingAside,
  link,
  open,
  rowNames,
  section,
  table,
  text,
  texts,
} from "./locators.js";

atBothWidths(() => {
  test("a worker appears with no class, gains one as it registers, and fills as actors resume", async ({
    page,
    berth,
  }) => {
    await berth.template();
    await open(page, berth, "#/workers");
    const reloads = countReloads(page);
    await text(section(page, "List")).toContain("no workers yet");
    const cells = table(page, "Workers").locator("td");
    const row = (sandboxClass, standing, slots) => [
      sandboxClass,
      "edge",
      standing,
      slots,
      "–",
      "–",
      "–",
      "–",
    ];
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

  test("a worker with all its cpu booked is full in every view, and the filter by slots keeps its meaning", async ({
    page,
    berth,
  }) => {
    await berth.template("web", { cpu: "2" });
    for (const [name, actors, cpu] of [
      ["by-cpu", 8, "2"],
      ["by-slots", 1, "8"],
      ["spare", 8, "3"],
    ] as const) {
      await berth.registeredWorker(name, { actors, cpu, memory: "16Gi" });
      await berth.runningActor(name);
    }
    await berth.client.capacity.taintWorker({
      worker: { name: "by-cpu" },
      add: [{ key: "team", value: "a" }],
    });
    await berth.actor("queued");
    await enqueue(berth, "queued");

    await open(page, berth, "#/");
    await texts(section(page, "Workers by standing").getByRole("link")).toEqual(["Partial 1", "Full 2"]);
    await texts(column(page, "Capacity", "Usable slots")).toEqual(["7", "7"]);
    await texts(column(page, "Waiting for room", "Reason")).toEqual(["No room"]);
    await expectNothingAside(page);

    await link(page, "Full 2").click();
    await texts(rowNames(page, "Workers")).toEqual(["by-cpu", "by-slots"]);
    await texts(column(page, "Workers", "Standing")).toEqual(["Full", "Full"]);
    await texts(column(page, "Workers", "Taints")).toEqual(["team=a", "–"]);
    await expectNothingAside(page);
    await page.getByLabel("Standing").selectOption({ label: "Partial" });
    await texts(rowNames(page, "Workers")).toEqual(["spare"]);

    await open(page, berth, "#/workers?standing=full");
    await texts(rowNames(page, "Workers")).toEqual(["by-slots"]);
    await open(page, berth, "#/workers?standing=partial");
    await texts(rowNames(page, "Workers")).toEqual(["by-cpu", "spare"]);
  });

  test("a worker is cordoned and uncordoned, and evacuated only after its rehearsal", async ({
    page,
    berth,
  }) => {
    await berth.registeredWorker("w1");
    await berth.template();
    for (const name of ["a1", "a2"]) await berth.runningActor(name);
    await berth.registeredWorker("w2", { actors: 1 });
    const statusOf = async () => (await berth.getWorker("w1")).status!;
    await open(page, berth, "#/workers/w1");
    await button(page, "Cordon").click();
    await texts(actions(page).getByRole("button")).toEqual(["Uncordon", "Evacuate…"]);
    expect((await statusOf()).cordoned).toBe(true);
    await text(table(page, "Events")).toContain("cordoned");
    await button(page, "Uncordon").click();
    await expect.poll(async () => (await statusOf()).cordoned).toBe(false);

    const rehearsal = await holdCalls(page, "EvacuateWorker");
    await button(page, "Evacuate…").click();
    expect(await button(page, "Evacuate").isDisabled()).toBe(true);
    rehearsal.release();
    await text(page.getByRole("dialog")).toContain("1 actor would leave, and 1 would stay");
    await texts(column(page, "Rehearsal", "Move")).toEqual(["Blocked", "Planned"]);
    await texts(column(page, "Rehearsal", "To")).toEqual(["–", "w2"]);
    await expectNothingAside(page);
    await answer(page, "Cancel");
    expect((await statusOf()).state).toBe(WorkerState.ACTIVE);

    await button(page, "Evacuate…").click();
    await page.getByLabel("would lose their memory").check();
    await answer(page, "Evacuate");
    await text(section(page, "Evacuation")).toContain("1 moved, 1 remaining");
    await texts(column(page, "Moves", "Move")).toEqual(["Blocked"]);
    expect((await statusOf()).evacuation!.allowColdStart).toBe(true);
    await berth.registeredWorker("w3");
    await text(section(page, "Evacuation")).toContain("2 moved, 0 remaining");
    expect((await Promise.all(["a1", "a2"].map((name) => berth.getActor(name)))).map(hostOf).sort()).toEqual([
      "w2",
      "w3",
    ]);
  });
});

test("the second half of a double click neither undoes an action nor confirms one", async ({
  page,
  berth,
}) => {
  await berth.registeredWorker("w1");
  const calls = [];
  page.on("request", (request) => calls.push(...(/(?<=CapacityService\/)\w+/.exec(request.url()) ?? [])));
  async function clickAgain(name: string) {
    await button(page, name).and(page.locator(":enabled")).hover();
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
  }
  await open(page, berth, "#/workers/w1");
  await button(page, "Cordon").click();
  await clickAgain("Uncordon");
  await button(page, "Evacuate…").click();
  await clickAgain("Evacuate");
  await answer(page, "Cancel");
  expect(calls).not.toContain("UncordonWorker");
  expect(calls).toContain("CordonWorker");
  expect((await berth.getWorker("w1")).status).toMatchObject({ cordoned: true, state: WorkerState.ACTIVE });
});

test("where agents are required, a worker with none is shown as the filter finds it", async ({
  page,
  berth,
}) => {
  await berth.restart({ requireAgents: true });
  await berth.registeredWorker("w1");
  await open(page, berth, "#/workers?standing=disconnected");
  await texts(column(page, "Workers", "Standing")).toEqual(["Disconnected"]);
  await link(table(page, "Workers"), "w1").click();
  await text(section(page, "Summary")).toContain("Disconnected");
});

test("a worker's actors are in order, and their page is in the URL", async ({ page, berth }) => {
  await berth.registeredWorker("w1", { actors: 60 });
  await berth.template();
  const actors = names("default/a", 53).sort();
  await Promise.all(actors.toReversed().map((path) => berth.runningActor(path)));
  await open(page, berth, "#/workers/w1");
  await texts(rowNames(page, "Actors")).toEqual(actors.slice(0, 50));
  await link(page, "Next page").click();
  await page.reload();
  await texts(rowNames(page, "Actors")).toEqual(actors.slice(50));
  await text(section(page, "Actors")).toContain("3 of 53 actors");
});

test("the chart marks the time before the server started as unknown", async ({ page, berth }) => {
  await open(page, berth, "#/");
  await text(section(page, "Scheduling")).toMatch(/No data before .*, when this server started/);
  const chart = page.getByRole("img", { name: "Chart of placements" });
  const [whole, unknown] = await Promise.all([chart.boundingBox(), chart.locator("i").boundingBox()]);
  expect(unknown!.width).toBeGreaterThan(whole!.width / 2);
});
