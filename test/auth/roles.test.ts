import { randomUUID } from "node:crypto";
import { Readable } from "node:stream";
import { createClient } from "@connectrpc/connect";
import { expect } from "vitest";
import { ROLES } from "../../src/api/caller.js";
import { AccessService, Code, ConnectError, reasonOf } from "../../src/index.js";
import { PORTS, test } from "../support/secure-berth.js";

const CALLERS = ["stranger", "nobody", "admin", "controller", "agent", "editor", "viewer", "rival"];
const EVERYONE = CALLERS.join(" ");
const KNOWN = CALLERS.slice(1).join(" ");

// The editor and the viewer are of team-a, and the rival is an editor of team-b. The stranger has no credentials.
const worker = { name: "absent" };
const actor = { atespace: "team-a", name: "absent" };
const atespace = { name: "team-a" };
const hello = { worker: "absent", processId: randomUUID(), attempt: 1n };

/** Who gets past the door with this request, and whether the call is audited as a change. */
// prettier-ignore
const TABLE: Record<string, [allowed: string, kind: "read" | "change", request: object]> = {
  "Control/CreateWorker": ["admin controller agent", "change", { worker: { metadata: { name: "Not a name" } } }],
  "Control/GetWorker": ["admin controller agent", "read", { worker }],
  "Control/ListWorkers": ["admin controller", "read", {}],
  "Control/UpdateWorker": ["admin controller", "change", { worker: { metadata: worker } }],
  "Control/DeleteWorker": ["admin controller", "change", { worker }],
  "Control/DrainWorker": ["admin controller", "change", { worker }],
  "Control/MarkWorkerAvailable": ["admin controller", "change", { worker }],
  "Control/MarkWorkerUnavailable": ["admin controller", "change", { worker }],
  "Control/ListWorkerActorAssignments": ["admin controller agent", "read", { worker }],
  "Control/CreateAtespace": ["admin", "change", { atespace: { metadata: atespace } }],
  "Control/GetAtespace": ["admin editor viewer", "read", { atespace }],
  "Control/ListAtespaces": ["admin editor viewer rival", "read", {}],
  "Control/DeleteAtespace": ["admin", "change", { atespace }],
  "Control/CreateActorTemplate": ["admin editor", "change", { actorTemplate: { metadata: actor } }],
  "Control/GetActorTemplate": ["admin editor viewer", "read", { actorTemplate: actor }],
  "Control/ListActorTemplates": ["admin editor viewer", "read", { atespace: "team-a" }],
  "Control/DeleteActorTemplate": ["admin editor", "change", { actorTemplate: actor }],
  "Control/CreateActor": ["admin editor", "change", { actor: { metadata: actor } }],
  "Control/GetActor": ["admin editor viewer", "read", { actor }],
  "Control/ListActors": ["admin editor viewer", "read", { atespace: "team-a" }],
  "Control/UpdateActor": ["admin editor", "change", { actor: { metadata: actor } }],
  "Control/ResumeActor": ["admin editor", "change", { actor }],
  "Control/SuspendActor": ["admin editor", "change", { actor }],
  "Control/PauseActor": ["admin editor", "change", { actor }],
  "Control/RevertActor": ["admin editor", "change", { actor }],
  "Control/DeleteActor": ["admin editor", "change", { actor }],
  "Control/GetActorEgressPolicy": ["admin editor viewer", "read", { actor }],
  "Control/CreateActorEgressPolicy": ["admin editor", "change", { actor }],
  "Control/UpdateActorEgressPolicy": ["admin editor", "change", { actor }],
  "Control/DeleteActorEgressPolicy": ["admin editor", "change", { actor }],
  "Control/CreateTag": ["admin editor", "change", { tag: { metadata: actor } }],
  "Control/GetTag": ["admin editor viewer", "read", { tag: actor }],
  "Control/ListTags": ["admin editor viewer", "read", { atespace: "team-a" }],
  "Control/UpdateTag": ["admin editor", "change", { tag: { metadata: actor } }],
  "Control/DeleteTag": ["admin editor", "change", { tag: actor }],
  "SnapshotService/CheckpointActor": ["admin editor", "change", { actor }],
  "SnapshotService/ForkActor": ["admin editor", "change", { actor }],
  "SnapshotService/CheckSnapshots": ["admin", "change", {}],
  "QuotaService/SetQuota": ["admin", "change", { quota: { metadata: { name: "absent" } } }],
  "QuotaService/GetQuota": ["admin editor viewer", "read", { quota: atespace }],
  "QuotaService/ListQuotas": ["admin editor viewer rival", "read", {}],
  "QuotaService/DeleteQuota": ["admin", "change", { quota: atespace }],
  "UsageService/GetUsage": ["admin editor viewer", "read", { atespace: "team-a" }],
  "UsageService/MeasureActors": ["admin editor viewer", "read", { atespace: "team-a", names: ["absent"] }],
  "EventService/ListActorEvents": ["admin editor viewer", "read", { atespace: "team-a" }],
  "EventService/ListWorkerEvents": ["admin controller", "read", {}],
  "CapacityService/RetireWorkers": ["admin controller", "change", {}],
  "SecretService/CreateSecret": ["admin editor", "change", { secret: { metadata: actor } }],
  "SecretService/GetSecret": ["admin editor viewer", "read", { secret: actor }],
  "SecretService/ListSecrets": ["admin editor viewer", "read", { atespace: "team-a" }],
  "SecretService/ReplaceSecret": ["admin editor", "change", { secret: { metadata: actor } }],
  "SecretService/DeleteSecret": ["admin editor", "change", { secret: actor }],
  "WorkerService/RegisterWorker": ["agent", "change", { worker }],
  "WorkerService/RequestActorSuspend": ["agent", "change", { worker, actor }],
  "AgentService/Attach": ["agent", "change", { message: { case: "hello", value: hello } }],
  "WatchService/WatchWorkers": ["admin controller", "read", {}],
  "WatchService/WatchActors": ["admin editor viewer", "read", { atespace: "team-a" }],
  "RecoveryService/RecoverActor": ["admin editor", "change", { actor }],
  "LogService/GetActorLogs": ["admin editor viewer", "read", { actor }],
  "AccessService/EnterActor": ["admin editor", "change", { actor }],
  "AccessService/EnterPublicPort": [EVERYONE, "read", { actor, port: 80 }],
  "AccessService/OpenOutput": ["admin editor viewer", "read", { actor }],
  "AccessService/ListActions": [KNOWN, "read", { atespace: "team-a" }],
  "SettingsService/ConfigureActor": ["admin editor", "change", { actor }],
  "FleetService/ExplainPlacement": ["admin editor viewer", "read", { actor }],
  "FleetService/CheckLedger": ["admin", "read", {}],
  "SurveyService/SummarizeFleet": ["admin controller", "read", {}],
  "SurveyService/FindWorkers": ["admin controller", "read", {}],
  "SurveyService/FindAssignments": ["admin controller", "read", { worker }],
  "SurveyService/MapWorkers": ["admin controller", "read", {}],
  "SurveyService/SummarizeActors": ["admin editor viewer", "read", { atespace: "team-a" }],
  "SurveyService/FindActors": ["admin editor viewer", "read", { atespace: "team-a" }],
  "CapacityService/ResizeActor": ["admin editor", "change", { actor }],
  "CapacityService/TaintWorker": ["admin", "change", { worker }],
  "CapacityService/CordonWorker": ["admin", "change", { worker }],
  "CapacityService/UncordonWorker": ["admin", "change", { worker }],
  "CapacityService/EvacuateWorker": ["admin", "change", { worker }],
  "WarmPoolService/CreateWarmPool": ["admin editor", "change", { warmPool: { metadata: actor } }],
  "WarmPoolService/GetWarmPool": ["admin editor viewer", "read", { warmPool: actor }],
  "WarmPoolService/ListWarmPools": ["admin editor viewer", "read", { atespace: "team-a" }],
  "WarmPoolService/ScaleWarmPool": ["admin editor", "change", { warmPool: actor }],
  "WarmPoolService/SetWarmPoolTemplate": ["admin editor", "change", { warmPool: actor }],
  "WarmPoolService/DeleteWarmPool": ["admin editor", "change", { warmPool: actor }],
  "WarmPoolService/ClaimActor": ["admin editor", "change", { warmPool: actor }],
  "Health/Check": [EVERYONE, "read", {}],
  "Health/List": [EVERYONE, "read", {}],
  "Health/Watch": [EVERYONE, "read", {}],
  "ServerReflection/ServerReflectionInfo": [KNOWN, "read", { messageRequest: { case: "listServices", value: "" } }],
};

/** Every RPC that a proto declares, but for the guest's, which the server does not serve. */
const METHODS = Object.values(
  import.meta.glob("../../gen/{ateapi,berth,google,grpc,health}/**/*_pb.ts", { eager: true }),
)
  .flatMap((module) => Object.values(module))
  .flatMap((each) => (each?.kind === "service" ? each.methods : []));

const rowName = (method) => `${method.parent.name}/${method.name}`;

/** Makes the call, or reads a stream's first message. Any answer from the handler counts as admitted. */
async function attempt({ transport }, method, request) {
  const hangUp = new AbortController();
  const input = method.methodKind === "bidi_streaming" ? Readable.from([request]) : request;
  const answer = createClient(method.parent, transport)[method.localName](input, { signal: hangUp.signal });
  try {
    await (method.methodKind === "unary" ? answer : answer[Symbol.asyncIterator]().next());
  } catch (error) {
    const { code } = ConnectError.from(error);
    if (code === Code.Unauthenticated || code === Code.PermissionDenied) return Code[code];
    if (code === Code.Internal || (code !== Code.InvalidArgument && !reasonOf(error))) throw error;
  } finally {
    hangUp.abort();
  }
  return "admitted";
}

test("the table has a row for every RPC, and a column for every role", () => {
  expect(Object.keys(TABLE).sort()).toEqual([...new Set(METHODS.map(rowName))].sort());
  expect(CALLERS).toEqual(expect.arrayContaining([...ROLES]));
});

test.for(PORTS.flatMap((port) => CALLERS.map((name) => [name, port] as const)))(
  "%s on the %s port is admitted to its rows and no others, and each change and denial is audited",
  async ([name, port], { secure }) => {
    const caller =
      name === "stranger"
        ? secure.connect({}, port)
        : await secure.as(name === "agent" ? "node/a" : name, port);
    const denial = name === "stranger" ? "Unauthenticated" : "PermissionDenied";
    // HTTP/1.1 cannot carry a stream in both directions.
    for (const method of METHODS.filter((each) => port === "grpc" || each.methodKind !== "bidi_streaming")) {
      const [allowed, kind, request] = TABLE[rowName(method)];
      const admitted = allowed.split(" ").includes(name);
      const start = secure.logs.length;
      expect
        .soft(await attempt(caller, method, request), rowName(method))
        .toBe(admitted ? "admitted" : denial);
      const audited = secure.logs
        .slice(start)
        .flatMap(({ msg, action }) => (msg === "audit" ? [action] : []));
      expect
        .soft(audited, `the audit of ${rowName(method)}`)
        .toEqual(admitted && kind === "read" ? [] : [`${method.parent.typeName}/${method.name}`]);
    }
  },
);

test("each caller is told of the actions that the table allows it, and of no others", async ({ secure }) => {
  const actionsOf = async (name) => {
    const { transport } = await secure.as(name === "agent" ? "node/a" : name);
    const { subject, methods } = await createClient(AccessService, transport).listActions({
      atespace: "team-a",
    });
    expect(subject).toContain(name === "agent" ? "node/a" : name);
    return methods.map((method) => method.split(".").at(-1));
  };
  const changes = Object.keys(TABLE)
    .filter((row) => TABLE[row][1] === "change")
    .sort();
  for (const name of KNOWN.split(" "))
    expect((await actionsOf(name)).sort(), name).toEqual(
      changes.filter((row) => TABLE[row][0].split(" ").includes(name)),
    );
});
