import { expect } from "vitest";
import { test } from "../support/berth.js";
import { ref } from "../support/driver.js";
import { outcome, refusal } from "../support/refusals.js";
import { keyFile, newKey } from "../support/secret-key.js";
import { backupOf, withStore } from "../support/stored.js";

const EGRESS = { features: ["egress"] };
const VALUE = "sk-very-secret-value";
const actor = ref("a1");
const web = (hostname) => ({ http: { hostnames: [hostname] } });
const withSecret = {
  https: {
    hostnames: ["api.test"],
    effects: {
      replaceHeaders: [{ header: "Authorization", credentialUri: "ate-secret://berth/secrets/key" }],
    },
  },
};
const secret = (value = VALUE) => ({ secret: { metadata: ref("key"), hostnames: ["api.test"], value } });

/** What the agent has been sent for a1, once all that is committed has reached it. */
async function egressOn(agent) {
  await agent.caughtUp();
  return (await agent.sandboxOf("a1")).egress;
}

test("a policy takes the place of the template's rules at once, survives a move, and gives way to them when deleted", async ({
  berth,
}) => {
  const [first] = await Promise.all([
    berth.agent("w1", EGRESS),
    berth.runnableTemplate("web", { egressRules: [web("template.test")] }),
  ]);
  await berth.runningActor("a1");
  expect((await egressOn(first)).rules).toMatchObject([web("template.test")]);
  expect(await outcome(berth.control.getActorEgressPolicy({ actor }))).toBe("NOT_FOUND");

  const { metadata } = await berth.control.createActorEgressPolicy({ actor, egressPolicy: { rules: [] } });
  expect(await egressOn(first)).toBeUndefined();
  const update = () =>
    berth.control.updateActorEgressPolicy({ actor, egressPolicy: { metadata, rules: [web("own.test")] } });
  expect((await update()).metadata).toMatchObject({ name: "default", uid: metadata!.uid, version: 2n });
  expect(await outcome(update())).toBe("STALE_VERSION");

  await berth.suspend("a1");
  await berth.control.drainWorker({ worker: { name: "w1" } });
  const second = await berth.agent("w2", EGRESS);
  await berth.resume("a1");
  expect((await egressOn(second)).rules).toMatchObject([web("own.test")]);
  expect([first.welcome!.authoritySeed.length, second.welcome!.authoritySeed]).toEqual([
    32,
    first.welcome!.authoritySeed,
  ]);
  await berth.control.deleteActorEgressPolicy({ actor });
  expect((await egressOn(second)).rules).toMatchObject([web("template.test")]);
});

test("a policy is never left to an agent that would ignore it", async ({ berth }) => {
  await Promise.all([berth.agent("old"), berth.runnableTemplate()]);
  await berth.runningActor("a1");
  const restrict = () => berth.control.createActorEgressPolicy({ actor, egressPolicy: { rules: [] } });
  expect(await outcome(restrict())).toBe("AGENT_LACKS_FEATURE");
  await berth.suspend("a1");
  await restrict();
  expect((await refusal(berth.resume("a1"))).message).toContain("upgrade an agent to one that has egress");
});

test("a secret reaches only the agent, follows changes, and is in no answer, log or stored byte", async ({
  berth,
  database,
}) => {
  expect(await outcome(berth.client.secrets.createSecret(secret()))).toBe("NO_SECRET_KEY");
  await berth.restart({ secretKey: keyFile() });
  const { secrets } = berth.client;
  const [agent] = await Promise.all([
    berth.agent("w1", EGRESS),
    berth.runnableTemplate("web", { egressRules: [withSecret] }),
  ]);
  await berth.runningActor("a1");
  expect((await egressOn(agent)).secrets).toMatchObject([{ value: "", error: "secret key does not exist" }]);

  const answers = [
    await secrets.createSecret(secret()),
    await secrets.getSecret({ secret: ref("key") }),
    await secrets.listSecrets({}),
  ];
  expect((await egressOn(agent)).secrets).toMatchObject([{ value: VALUE, hostnames: ["api.test"] }]);
  const log = await withStore(
    database.location,
    (driver) => driver.log(0, { rowsMax: 1000, bytesMax: 1e8 }),
    { asIs: true },
  );
  const seen = [
    JSON.stringify([answers, berth.logs], (_, each) => (typeof each === "bigint" ? 0 : each)),
    await backupOf(database.location),
    ...log.map(({ body }) => Buffer.from(body)),
  ];
  expect(seen.join()).toContain("api.test");
  expect(seen.join()).not.toContain(VALUE);

  await secrets.replaceSecret(secret("rotated"));
  expect((await egressOn(agent)).secrets).toMatchObject([{ value: "rotated" }]);
  await secrets.deleteSecret({ secret: ref("key") });
  expect((await egressOn(agent)).secrets).toMatchObject([{ value: "" }]);
});

test("a secret opens under any key of the file, however that was saved, and under no other", async ({
  berth,
}) => {
  const old = newKey();
  await berth.restart({ secretKey: keyFile(old) });
  await Promise.all([
    berth.client.secrets.createSecret(secret()),
    berth.runnableTemplate("web", { egressRules: [withSecret] }),
  ]);
  const agent = await berth.agent("w1", EGRESS);
  await berth.runningActor("a1");
  for (const [text, value] of [
    [`\uFEFF${newKey()}\r\n${old} \r\n`, VALUE],
    [newKey(), ""],
  ]) {
    await berth.restartInPlace({ secretKey: keyFile(text) });
    await agent.attach();
    expect((await egressOn(agent)).secrets).toMatchObject([{ value }]);
  }
  await expect(berth.restart({ secretKey: keyFile("hunter2") })).rejects.toThrow("at least 32 characters");
  await berth.restart({ secretKey: undefined });
});

test("refusals are kept with the actor, latest first, and traffic is counted", async ({ berth }) => {
  const [agent] = await Promise.all([berth.agent("w1", EGRESS), berth.runnableTemplate()]);
  await berth.runningActor("a1");
  const { id } = await agent.sandboxOf("a1");
  for (const hostname of ["a.test", "b.test", "a.test"])
    agent.send({
      case: "egress",
      value: { sandboxId: id, refusals: [{ hostname, port: 443, message: "no rule allows it" }] },
    });
  agent.send({
    case: "heartbeat",
    value: { sandboxIds: [id], egress: { connections: 2, bytesReceived: 500 } },
  });
  await agent.caughtUp();
  expect((await berth.getActor("a1")).status!.egressRefusals.map(({ hostname }) => hostname)).toEqual([
    "a.test",
    "b.test",
  ]);
  const scrape = await (await berth.fetch("/metrics")).text();
  expect(scrape).toContain('berth_egress_bytes_total{direction="received"} 500');
  expect(scrape).toContain("berth_egress_connections_total 2");
});
