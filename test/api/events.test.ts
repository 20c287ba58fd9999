import { expect, vi } from "vitest";
import { SandboxPhase, SnapshotFidelity } from "../../src/index.js";
import { type Berth, test } from "../support/berth.js";
import { evacuate, evacuationWith } from "../support/capacity.js";
import { names, ref } from "../support/driver.js";
import { setQuota } from "../support/quotas.js";
import { outcome } from "../support/refusals.js";

async function eventsOf(berth: Berth, name = "", atespace = "default") {
  const { events } = await berth.client.events.listActorEvents({ atespace, name });
  return events.reverse().map(({ kind, worker, reason }) => [kind, worker, reason].filter(Boolean).join(" "));
}

test("an actor's story outlasts the revert that mends it, its deletion and a restart", async ({ berth }) => {
  const SAVED = {
    fidelity: SnapshotFidelity.VOLUMES,
    reason: "CheckpointFailed",
    message: "a socket is open",
  };
  await berth.agent("w1", { script: { SAVED } });
  await berth.runnableTemplate();
  await berth.runningActor("a1");
  const second = await berth.agent("w2");
  await evacuate(berth, "w1");
  await evacuationWith(berth, "w1", { state: "COMPLETE" });
  second.answer(await second.sandboxOf("a1"), {
    phase: SandboxPhase.FAILED,
    reason: "Exited",
    message: "status 3",
  });
  await berth.actorIn("a1", "CRASHED");
  await berth.revert("a1");
  await setQuota(berth, "default", { running: 0 });
  expect(await outcome(berth.resume("a1"))).toBe("QUOTA_EXCEEDED");
  await berth.deleteActor("a1");
  await berth.actor("other");
  await berth.restart();

  expect(await eventsOf(berth, "a1")).toEqual([
    "created",
    "placed w1",
    "suspended w1",
    "memory lost w1 CheckpointFailed",
    "evacuated w1",
    "placed w2",
    "crashed w2 Exited",
    "reverted",
    "refused by quota ResumeActor",
    "deleted",
  ]);
  const { events } = await berth.client.events.listActorEvents({ atespace: "default" });
  expect(events.find(({ kind }) => kind === "crashed")!.message).toBe("status 3");
  const ofWorker = await berth.client.events.listWorkerEvents({ name: "w2" });
  expect(ofWorker.events.map(({ kind }) => kind).slice(-3)).toEqual(["registered", "attached", "created"]);
});

test("a wake through a public port that a quota refuses is an event", async ({ berth }) => {
  await berth.agent("w1", { features: ["access"], accessAddress: "127.0.0.1:9" });
  await berth.runnableTemplate();
  await berth.actor("a1");
  await berth.client.settings.configureActor({ actor: ref("a1"), settings: { publicPorts: [80] } });
  await setQuota(berth, "default", { running: 0 });
  const wake = berth.client.access.enterPublicPort({ actor: ref("a1"), port: 80 });
  expect(await outcome(wake)).toBe("QUOTA_EXCEEDED");
  expect((await eventsOf(berth, "a1")).at(-1)).toBe("refused by quota EnterPublicPort");
});

test("a burst keeps few routine events and every crash, and pages miss none", async ({ berth }) => {
  // More than one page, and more than one read of the log.
  const all = names("a", 1001);
  await berth.registeredWorker("w1", { actors: all.length });
  await berth.template();
  await Promise.all(all.map((name) => berth.runningActor(name)));
  await berth.control.deleteWorker({ worker: { name: "w1" } });

  const first = await berth.client.events.listActorEvents({ atespace: "default" });
  const events = [...first.events];
  for (let pageToken = first.nextPageToken; pageToken;) {
    const page = await berth.client.events.listActorEvents({ atespace: "default", options: { pageToken } });
    events.push(...page.events);
    pageToken = page.nextPageToken;
  }
  expect(
    events
      .filter(({ kind }) => kind === "crashed")
      .map(({ actor }) => actor)
      .sort(),
  ).toEqual(all.sort());
  expect(events.filter(({ kind }) => kind === "placed").length).toBeLessThan(all.length);
});

test("an atespace does not see the events of a deleted one of its name", async ({ berth }) => {
  await berth.template();
  const { metadata } = await berth.atespace("team");
  await berth.actor("team/secret-project");
  await berth.deleteActor("team/secret-project");
  await berth.control.deleteAtespace({ atespace: { name: metadata!.name } });
  const now = Date.now();
  await vi.waitUntil(() => Date.now() > now);
  await berth.atespace("team");
  expect(await eventsOf(berth, "", "team")).toEqual([]);
});
