import { expect } from "vitest";
import { test } from "../support/berth.js";
import { ref, stateOf } from "../support/driver.js";
import { outcome, refusal } from "../support/refusals.js";

const volumes = (...names: string[]) => ({ volumes: names.map((name) => ({ name, durableDir: {} })) });

async function running(berth) {
  const [agent] = await Promise.all([
    berth.agent("w1"),
    berth.runnableTemplate("web", volumes("data")),
    berth.runnableTemplate("more", volumes("cache", "data")),
    berth.runnableTemplate("other", volumes("cache")),
  ]);
  await berth.runningActor("a");
  return agent;
}

async function update(berth, template: string) {
  const { metadata } = await berth.getActor("a");
  return berth.control.updateActor({ actor: { metadata, actorTemplate: ref(template) } });
}

const suspendTo = async (berth, template: string, noWait = false) =>
  (await berth.control.suspendActor({ actor: ref("a"), nextTemplate: ref(template), noWait })).actor;

test("a new template may add a volume, and drop it again only until the actor is saved with it", async ({
  berth,
}) => {
  await running(berth);
  await berth.suspend("a");
  expect(await refusal(update(berth, "other"))).toMatchObject({
    reason: "TEMPLATE_INCOMPATIBLE",
    message: expect.stringContaining("lacks or changes volume data"),
  });
  for (const template of ["more", "web", "more"]) await update(berth, template);
  await berth.resume("a");
  expect(await berth.withoutWrites(() => outcome(suspendTo(berth, "web")))).toBe("TEMPLATE_INCOMPATIBLE");
  await berth.suspend("a");
  expect(await outcome(update(berth, "web"))).toBe("TEMPLATE_INCOMPATIBLE");
});

test("a suspend gives the next template, and its snapshot stays the old template's", async ({ berth }) => {
  await running(berth);
  expect(await berth.withoutWrites(() => outcome(suspendTo(berth, "absent")))).toBe("TEMPLATE_MISSING");
  const actor = await suspendTo(berth, "more");
  const old = await berth.control.deleteActorTemplate({ actorTemplate: ref("web") });
  expect([stateOf(actor), actor.actorTemplate.name]).toEqual(["SUSPENDED", "more"]);
  expect(actor.status.snapshots).toMatchObject([{ actorTemplateUid: old.metadata!.uid }]);
});

test("an actor keeps its template if the next one is deleted during the save", async ({ berth }) => {
  const agent = await running(berth);
  agent.script.SAVED = "hold";
  await suspendTo(berth, "more", true);
  await berth.control.deleteActorTemplate({ actorTemplate: ref("more") });
  agent.release();
  expect((await berth.actorIn("a", "SUSPENDED")).actorTemplate!.name).toBe("web");
});
