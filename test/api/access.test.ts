import { expect } from "vitest";
import { SandboxPhase } from "../../src/index.js";
import { readGrant } from "../../src/pki/grants.js";
import { test } from "../support/berth.js";
import { names, ref, stateOf } from "../support/driver.js";
import { outcome, refusal } from "../support/refusals.js";

const ACCESS = { features: ["access", "guest"], accessAddress: "127.0.0.1:9" };

async function prepare(berth, template = {}) {
  const [agent] = await Promise.all([berth.agent("w1", ACCESS), berth.runnableTemplate("web", template)]);
  await berth.actor("a1");
  return agent;
}

const enter = (berth, request = {}) => berth.client.access.enterActor({ actor: ref("a1"), ...request });

test("entering wakes an actor once, and gives a grant that only its own agent can read", async ({
  berth,
}) => {
  const agent = await prepare(berth, { interactive: true });
  const stranger = await berth.agent("w2", { ...ACCESS, actors: 0 });
  const [{ entrance, interactive, env }] = await Promise.all(names("call", 50).map(() => enter(berth)));
  expect(agent.sent("sandbox")).toHaveLength(1);
  expect({ interactive, address: entrance.address }).toEqual({ interactive: true, address: "127.0.0.1:9" });
  expect(env).toMatchObject([
    { name: "BERTH_ACTOR", value: "a1" },
    { name: "BERTH_ATESPACE", value: "default" },
  ]);

  const { id } = await agent.sandboxOf("a1");
  const key = agent.welcome.grantKey;
  expect(readGrant(key, entrance.grant)).toMatchObject({ sandboxId: id, scope: "all" });
  expect(readGrant(stranger.welcome!.grantKey, entrance.grant)).toBeUndefined();

  const narrow = (await berth.withoutWrites(() => enter(berth, { port: 80 }))).entrance.grant;
  expect(readGrant(key, narrow)?.scope).toBe(80);
  expect(readGrant(key, narrow.replace("~80~", "~all~"))).toBeUndefined();
  const output = await berth.client.access.openOutput({ actor: ref("a1") });
  expect(readGrant(key, output.entrance!.grant)?.scope).toBe("output");
});

test("entering waits out a suspend, and then resumes", async ({ berth }) => {
  const agent = await prepare(berth);
  await berth.resume("a1");
  agent.script.SAVED = "hold";
  await berth.control.suspendActor({ actor: ref("a1"), noWait: true });
  const entered = enter(berth);
  await agent.sandboxOf("a1", "SAVED");
  agent.release();
  expect((await entered).actor.status).toMatchObject({ snapshots: [{ generation: 1 }] });
  expect(stateOf(await berth.getActor("a1"))).toBe("RUNNING");
});

test("what cannot be entered says why", async ({ berth }) => {
  const agent = await prepare(berth);
  expect((await refusal(enter(berth, { noWake: true }))).message).toContain("is SUSPENDED; resume it first");
  expect(await outcome(enter(berth, { actor: ref("ghost") }))).toBe("NOT_FOUND");
  await berth.resume("a1");
  await agent.attach({ accessAddress: "", features: [] });
  expect(await outcome(enter(berth))).toBe("AGENT_LACKS_FEATURE");
  agent.answer(await agent.sandboxOf("a1"), { phase: SandboxPhase.FAILED });
  await berth.actorIn("a1", "CRASHED");
  expect((await refusal(enter(berth))).message).toContain("recover or revert it first");
});

test("an interactive actor goes only to an agent that has the guest", async ({ berth }) => {
  await Promise.all([berth.agent("old"), berth.runnableTemplate("web", { interactive: true })]);
  await berth.actor("a1");
  expect((await refusal(enter(berth))).message).toContain("1 with an agent that lacks a feature");
});

test("only a public port wakes an actor without credentials, and a closed one looks like no actor", async ({
  berth,
}) => {
  await prepare(berth);
  const open = (name, port) => berth.client.access.enterPublicPort({ actor: ref(name), port });
  await berth.client.settings.configureActor({ actor: ref("a1"), settings: { publicPorts: [8080] } });
  const [closed, absent] = await berth.withoutWrites(() =>
    Promise.all([refusal(open("a1", 80)), refusal(open("a2", 80))]),
  );
  expect(closed.message).toBe(absent.message.replace("a2", "a1"));
  expect((await open("a1", 8080)).entrance!.grant).toContain("~8080~");

  const guest = berth.client.settings.configureActor({
    actor: ref("a1"),
    settings: { publicPorts: [49983] },
  });
  expect((await refusal(guest)).message).toContain("where the guest runs commands");
});

test("an actor can make every port public but the guest's, and can refuse to be woken", async ({ berth }) => {
  await prepare(berth);
  const open = (port) => berth.client.access.enterPublicPort({ actor: ref("a1"), port });
  const settings = { allPortsPublic: true, noWake: true };
  await berth.client.settings.configureActor({ actor: ref("a1"), settings });
  expect(await Promise.all([open(80), enter(berth)].map(outcome))).toEqual(
    Array(2).fill("WRONG_ACTOR_STATE"),
  );
  await berth.resume("a1");
  expect((await open(3000)).entrance!.grant).toContain("~3000~");
  expect(await outcome(open(49983))).toBe("NOT_FOUND");
});

test("only an interactive template can allow sudo", async ({ berth }) => {
  expect((await refusal(berth.runnableTemplate("web", { sudo: true }))).message).toContain(
    "needs an interactive",
  );
});
