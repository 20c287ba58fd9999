import { expect } from "vitest";
import { TagScope } from "../../src/index.js";
import { createPool } from "../support/capacity.js";
import { names, resources } from "../support/driver.js";
import { setQuota } from "../support/quotas.js";
import { atBothWidths, test } from "./browser.js";
import { column, expectNothingAside, link, open, rowNames, section, table, text, texts } from "./locators.js";

const IMAGE = `registry.example.com/team/web@sha256:${"ab12".repeat(16)}`;

atBothWidths(() => {
  test("templates, warm pools and tags are listed, and lead to a template's view", async ({
    page,
    berth,
  }) => {
    await berth.agent("w1", {
      actors: 2,
      cpu: "8",
      features: ["snapshot-streams", "shared-snapshots", "egress", "access"],
    });
    await berth.atespace("team");
    await berth.template("team/vm", { sandboxClass: "microvm" });
    await berth.runnableTemplate("web", {
      containers: [
        { name: "main", image: IMAGE, command: ["serve"], env: [{ name: "KEY", value: "hunter2" }] },
      ],
      resources: resources({ cpu: "2" }),
      egressRules: [{ https: { hostnames: ["pypi.test"] } }],
      idleSuspendSeconds: 300,
    });
    await berth.runningActor("a1");
    await berth.suspend("a1");
    await berth.tag("base", "a1", TagScope.PUBLISHED);
    await createPool(berth, 3);
    const visit = (name) => link(page.getByRole("navigation", { name: "Views" }), name).click();

    await open(page, berth, "#/templates");
    await texts(rowNames(page, "Templates")).toEqual(["default/web", "team/vm"]);
    await texts(column(page, "Templates", "Images")).toEqual([IMAGE, "–"]);
    const chips = column(page, "Templates", "Images").locator(".chips");
    expect(await chips.evaluate((box) => box.scrollHeight - box.clientHeight)).toBe(0);
    await expectNothingAside(page);
    await page.getByLabel("Atespace").fill("team");
    await page.keyboard.press("Enter");
    await texts(column(page, "Templates", "Class")).toEqual(["microvm"]);

    await visit("Warm pools");
    await texts(column(page, "Warm pools", "Ready")).toEqual(["2 of 3"]);
    await text(column(page, "Warm pools", "Message")).toContain("0 of 1 workers fit");
    await expectNothingAside(page);

    await visit("Tags");
    await texts(rowNames(page, "Tags")).toEqual(["default/base"]);
    await text(table(page, "Tags")).toContain("Every atespaceMemorydefault/a1default/web");
    await expectNothingAside(page);

    await link(page, "default/web").click();
    await text(section(page, "Summary")).toMatch(/cpu=2.*pypi\.test:443.*5 minutes/);
    await text(section(page, "Container main")).toMatch(/web@sha256.*serve.*KEY/);
    expect(await page.getByRole("main").textContent()).not.toContain("hunter2");
  });

  test("an atespace shows its quota, its usage and what the quota has refused", async ({ page, berth }) => {
    await Promise.all([berth.atespace("team"), berth.registeredWorker("w1", { cpu: "8000", memory: "8Ti" })]);
    // Large, so that a second of it shows as hours.
    await berth.template("team/big", { cpu: "3600", memory: "3600Gi" });
    await setQuota(berth, "team", { running: 1, cpu: "7200" });
    await berth.runningActor("team/a1", { template: "team/big" });
    await expect(berth.runningActor("team/a2", { template: "team/big" })).rejects.toThrow("quota");
    const seconds = async () =>
      (await berth.client.usage.getUsage({ atespace: "team" })).usage[0].actorSeconds;
    await expect.poll(seconds).toBeGreaterThan(0);

    await open(page, berth, "#/atespaces");
    await texts(table(page, "Quotas").locator("td")).toEqual(["1 / 1 100%", "–", "3,600 / 7,200 50%", "–"]);
    await expectNothingAside(page);
    await berth.suspend("team/a1");
    await link(table(page, "Quotas"), "team").click();
    await texts(section(page, "Quota").getByRole("definition")).toEqual(["0 / 1 0%", "0 / 7,200 0%"]);
    await texts(rowNames(page, "Usage")).toEqual(["Actor hours", "CPU hours", "Memory GiB-hours"]);
    const hours = String(await seconds());
    await texts(column(page, "Usage", "Last day")).toEqual([expect.any(String), hours, hours]);
    await texts(rowNames(page, "Events")).toContain("Refused by quota");
    await expectNothingAside(page);

    await open(page, berth, "#/atespaces/default");
    await text(section(page, "Quota")).toContain("no quota");
    await open(page, berth, "#/atespaces/typo");
    await text(page.getByRole("main")).toContain("does not exist");
  });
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

  await link(page, "See them all").click();
  await texts(rows).toHaveLength(27);
  await open(page, berth, "#/actors?atespace=t8&class=microvm");
  await text(section(page, "Actors by atespace")).toContain("not filtered by class");
  await texts(rows).toEqual(["t8"]);
  await open(page, berth, "#/actors?atespace=typo");
  await text(section(page, "Actors by atespace")).toContain("no atespace named “typo”");
});
