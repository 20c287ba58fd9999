import { randomUUID } from "node:crypto";
import { describe, expect } from "vitest";
import { SandboxPhase } from "../../src/index.js";
import { ref, stateOf } from "../support/driver.js";
import { outcome, refusal } from "../support/refusals.js";
import { authority, BINDINGS, PORTS, startSecure, SUBSTRATE_AGENT, test } from "../support/secure-berth.js";

/** The credentials of an agent on a node, in a pod. */
const IDENTITIES = {
  "a node's URI": (_, node) => authority.client(`spiffe://berth/node/${node}`),
  "a pod-bound token": async ({ issuer }, node, pod) => ({ token: await issuer.podToken(pod, node) }),
  "Substrate's extension": (_, node) =>
    authority.client(SUBSTRATE_AGENT, { substrate: JSON.stringify({ PodName: "p", NodeName: node }) }),
};

/** Creates a worker on node a, in a pod of its own, with a label that picks it alone. */
async function workerOnA({ admin }, name = `w-${randomUUID()}`) {
  const pod = randomUUID();
  const worker = { metadata: { name }, nodeName: "a", workerPodUid: pod, labels: { name } };
  await admin.control.createWorker({ worker });
  return { name, pod };
}

describe.for(Object.entries(IDENTITIES))("by %s", ([, credentials]) => {
  test.for(PORTS)(
    "node B is told of node A's worker just what it is told of none, on the %s port",
    async (port, { secure }) => {
      const name = `w-${randomUUID()}`;
      const worker = { name };
      const b = secure.connect(await credentials(secure, "b", randomUUID()), port);
      const answersToB = () =>
        Promise.all(
          [
            b.register(name, { sandboxClass: "microvm" }),
            b.register(name, { actors: 99 }),
            b.getWorker(name),
            b.assignments(name),
            b.control.drainWorker({ worker }),
            b.control.deleteWorker({ worker }),
            ...(port === "grpc"
              ? [b.attach(name), b.attach(name, { sandboxClass: "microvm", workerUid: randomUUID() })]
              : []),
          ].map(refusal),
        );
      const ofAbsent = await answersToB();
      expect(ofAbsent.slice(0, 4).map(({ code }) => code)).toEqual(Array(4).fill("NotFound"));

      // The end of each stream of the test before this one is a write.
      await expect
        .poll(async () =>
          (await secure.admin.control.listWorkers({})).workers.filter(({ status }) => status!.agent?.session),
        )
        .toEqual([]);
      const { pod } = await workerOnA(secure, name);
      expect(await secure.admin.withoutWrites(answersToB)).toEqual(ofAbsent);

      const a = secure.connect(await credentials(secure, "a", pod), port);
      const registered = await a.register(name);
      expect(await secure.admin.withoutWrites(answersToB)).toEqual(ofAbsent);
      expect(await a.getWorker(name)).toEqual(registered);
      expect(await outcome(a.register(name, { sandboxClass: "microvm" }))).toMatch(/CLASS/);
    },
  );

  test("node B cannot take A's stream, report on its sandbox or suspend its actor", async ({ secure }) => {
    const { admin } = secure;
    const { name, pod } = await workerOnA(secure);
    const a = secure.connect(await credentials(secure, "a", pod));
    const ofA = await a.attach(name);
    await a.register(name);
    const podOfB = randomUUID();
    await admin.control.createWorker({
      worker: { metadata: { name: `b${name}` }, nodeName: "b", workerPodUid: podOfB },
    });
    const b = secure.connect(await credentials(secure, "b", podOfB));
    const ofB = await b.attach(`b${name}`);

    await admin.runnableTemplate(name, { workerSelector: { matchLabels: { name } } });
    const resumed = admin.runningActor(name, { template: name });
    const sent = (stream, kind) => stream.seen.find(({ message }) => message.case === kind)?.message.value;
    await expect.poll(() => sent(ofA, "sandbox")).toBeDefined();
    const ready = (address) => ({
      message: {
        case: "sandbox",
        value: { id: sent(ofA, "sandbox").id, phase: SandboxPhase.READY, address },
      },
    });
    ofB.requests.write(ready("127.0.0.1:2"));
    await expect.poll(() => sent(ofB, "refused")).toBeDefined();
    expect(stateOf(await admin.getActor(name))).toBe("RESUMING");
    expect(await outcome(b.attach(name))).toBe("NOT_FOUND");
    ofA.requests.write(ready("127.0.0.1:1"));
    const actorUid = (await resumed).metadata.uid;

    await admin.withoutWrites(async () => {
      for (const worker of [name, `b${name}`]) {
        const request = { worker: { name: worker }, actor: ref(name), actorUid };
        expect(await outcome(b.workerService.requestActorSuspend(request))).toBe("NOT_FOUND");
      }
    });
    expect(sent(ofB, "sandbox")).toBeUndefined();
    for (const each of [a, b]) each.client.close();
  });
});

test("a pod-bound token acts for its own pod's worker alone, whether or not it names the node", async ({
  secure,
}) => {
  const { name, pod } = await workerOnA(secure);
  const register = async (uid, node?) =>
    outcome(secure.connect({ token: await secure.issuer.podToken(uid, node) }).register(name));
  expect(await register(randomUUID(), "a")).toBe("NOT_FOUND");
  expect(await register(randomUUID())).toBe("NOT_FOUND");
  expect(await register(pod, "b")).toBe("NOT_FOUND");
  expect(await register(pod)).toBe("OK");
});

test("a worker with no node is no agent's", async ({ secure }) => {
  await secure.admin.worker("nodeless");
  expect(await outcome((await secure.as("node/a")).register("nodeless"))).toBe("NOT_FOUND");
});

test("a credential that names no node acts for none, and the extension counts only for Substrate's name", async ({
  secure,
}) => {
  const { name } = await workerOnA(secure);
  const register = (credentials) => refusal(secure.connect(credentials).register(name));
  const unbound = await secure.issuer.sign({ sub: "system:serviceaccount:berth:agent" });
  for (const credentials of [{ token: unbound }, await authority.client("spiffe://berth/node/b/node/a")])
    expect(await register(credentials)).toMatchObject({
      code: "PermissionDenied",
      message: expect.stringContaining("names no node"),
    });
  const substrate = '{"NodeName":"a"}';
  expect((await register(await authority.client("spiffe://berth/node/b", { substrate }))).code).toBe(
    "NotFound",
  );
  for (const substrate of [
    undefined,
    "",
    "{}",
    '{"NodeName":""}',
    '{"nodename":"a"}',
    '\x0c\x10{"NodeName":"a"}',
  ])
    expect((await register(await authority.client(SUBSTRATE_AGENT, { substrate }))).code).toBe(
      "Unauthenticated",
    );
});

test("an agent creates only what one grant allows, and only for its own node", async () => {
  const grant = (create) => ({ role: "agent", subjects: ["spiffe://berth/node/a", "jwt:k8s:*"], create });
  const berth = await startSecure({
    bindings: [
      ...BINDINGS,
      grant({ classes: "gvisor", pools: "general", labels: { zone: ["x", "y"], rack: "*" } }),
      grant({ classes: "microvm", pools: "vms" }),
    ],
  });
  const [a, b] = [await berth.as("node/a"), await berth.as("node/b")];
  const create = (caller, name, spec = {}) =>
    caller.control.createWorker({ worker: { metadata: { name }, workerPool: "general", ...spec } });

  await berth.admin.withoutWrites(async () => {
    expect(await outcome(create(b, "w"))).toBe("PERMISSION_DENIED");
    for (const spec of [
      { nodeName: "b" },
      { workerPodUid: randomUUID() },
      { workerPool: "other" },
      { workerPool: "" },
      { workerNamespace: "other" },
      { labels: { zone: "z" } },
      { labels: { tenant: "x" } },
      { labels: { constructor: "x" } },
      { workerPool: "vms", labels: { zone: "x" } },
    ])
      expect.soft(await outcome(create(a, "w", spec)), JSON.stringify(spec)).toBe("PERMISSION_DENIED");
  });

  expect(await create(a, "w", { labels: { zone: "y", rack: "7" }, status: { createdBy: "" } })).toMatchObject(
    {
      nodeName: "a",
      status: { createdBy: "spiffe://berth/node/a" },
    },
  );
  // The other grant allows this class, but not in this pool.
  expect(await outcome(a.register("w", { sandboxClass: "microvm" }))).toBe("PERMISSION_DENIED");
  expect(await outcome(a.attach("w", { sandboxClass: "microvm" }))).toBe("PERMISSION_DENIED");
  expect(await outcome(a.register("w"))).toBe("OK");

  const pod = randomUUID();
  const inPod = berth.connect({ token: await berth.issuer.podToken(pod, "c") });
  expect(await create(inPod, "in-pod")).toMatchObject({ nodeName: "c", workerPodUid: pod });
  expect(await outcome(inPod.register("in-pod"))).toBe("OK");
});
