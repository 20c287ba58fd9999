import { z } from "zod";
import { SnapshotFidelity, SnapshotFidelitySchema } from "../../../gen/ateapi/common_pb.js";
import { type AttachRequest, SandboxPhase } from "../../../gen/berth/v1/agent_pb.js";
import {
  ACTORS_MEASURED_AT_ONCE_MAX,
  EGRESS_REFUSALS_KEPT_MAX,
  FOUND_SNAPSHOTS_MAX,
} from "../../model/limits.js";
import {
  dnsLabel,
  knownValue,
  list,
  notNegative,
  optionalDnsLabel,
  optionalUid,
  text,
  uid,
} from "./common.js";
import { sandboxRuntime } from "./worker.js";

/** As many as fit in one message. */
const SANDBOX_IDS_MAX = 80_000;
/** The server may adopt a Hello's incarnation and count on from it, which must never overflow an int64. */
const INCARNATION_MAX = 2n ** 62n;
/** The same for a generation that an agent has found, and an int32. */
const GENERATION_MAX = 2 ** 30;
const FEATURES_MAX = 64;
const LISTED_SNAPSHOTS_MAX = 1000;

const sandboxId = z.string().regex(/^[\w.-]{1,64}$/, "must be an id that the server has sent");
const sandboxIds = list(sandboxId, SANDBOX_IDS_MAX);
const address = z.string().regex(/^[\w.:[\]-]{0,261}$/, "must be HOST:PORT");
const count = z.number().min(0, "must not be negative");
const snapshotUri = text(2048);
const reason = z.string().regex(/^[A-Za-z0-9]{0,64}$/, "must be one word of at most 64 letters and digits");
const foundSnapshot = z.object({
  snapshot: z.object({
    uuid: sandboxId,
    generation: z.int().min(1).max(GENERATION_MAX),
    fidelity: knownValue(SnapshotFidelitySchema).min(1),
    sandboxRuntime: sandboxRuntime([]).optional(),
    actorTemplateUid: optionalUid,
  }),
  uri: snapshotUri,
});

const RULES = {
  hello: z.object({
    worker: dnsLabel,
    workerUid: optionalUid,
    incarnation: notNegative.max(INCARNATION_MAX, "must be one that a Welcome has sent"),
    processId: uid,
    snapshotStore: z.string().regex(/^[\w.:/-]{1,128}$/, "must be 1 to 128 letters, digits and - _ . : /"),
    sandboxIds,
    sandboxClass: optionalDnsLabel,
    ledgerId: optionalUid,
    features: list(dnsLabel, FEATURES_MAX),
    accessAddress: address,
    certificateSha256: z.string().regex(/^([0-9a-f]{64})?$/, "must be 64 lower-case hex digits"),
    warning: z.object({ reason, message: text(1000) }).optional(),
  }),
  heartbeat: z.object({
    sandboxIds,
    lowDisk: text(1000),
    egress: z
      .object({ connections: count, refusals: count, bytesSent: count, bytesReceived: count })
      .optional(),
  }),
  egress: z.object({
    sandboxId,
    refusals: list(z.object({ hostname: text(253), message: text(300) }), EGRESS_REFUSALS_KEPT_MAX),
  }),
  sandbox: z
    .object({
      id: sandboxId,
      phase: z.custom<SandboxPhase>(),
      reason,
      address,
      fidelity: z.custom<SnapshotFidelity>(),
      snapshotUri,
    })
    .refine(
      ({ phase, fidelity }) =>
        phase !== SandboxPhase.SAVED ||
        (fidelity !== SnapshotFidelity.UNSPECIFIED && fidelity in SnapshotFidelity),
      {
        path: ["fidelity"],
        error: "must say what was saved",
      },
    ),
  upload: z.object({ snapshotUuid: uid, uploadId: uid, snapshotUri }),
  resize: z.object({ sandboxId, resizeId: uid }),
  output: z.object({ id: uid, error: text(1000) }),
  progress: z.object({ subject: sandboxId }),
  search: z.object({ id: uid, snapshots: list(foundSnapshot, FOUND_SNAPSHOTS_MAX), error: text(1000) }),
  idle: z.object({ sandboxId, idleMs: count }),
  checkpoint: z
    .object({
      sandboxId,
      snapshotUuid: uid,
      snapshotUri,
      reason,
      fidelity: knownValue(SnapshotFidelitySchema),
    })
    .refine(({ snapshotUri: uri, fidelity }) => !uri || fidelity > 0, {
      path: ["fidelity"],
      error: "must say what was saved",
    }),
  store: z.object({
    id: uid,
    snapshots: list(z.object({ actorUid: sandboxId, uuid: sandboxId }), LISTED_SNAPSHOTS_MAX),
    nextPageToken: text(2048),
    error: text(1000),
  }),
  measure: z.object({
    id: uid,
    sandboxes: z
      .record(sandboxId, z.object({ cpuCores: count, memoryBytes: count, diskBytes: count }))
      .refine(
        (all) => Object.keys(all).length <= ACTORS_MEASURED_AT_ONCE_MAX,
        "must be among those asked for",
      ),
  }),
  swept: z.object({ actorUid: uid }),
};

/** Each kind of message has rules of its own. A kind from a newer agent has none, and is ignored. */
export const attachRequest = z.custom<AttachRequest>().superRefine(({ message }, context) => {
  if (message.case === undefined) return;
  for (const issue of RULES[message.case].safeParse(message.value).error?.issues ?? []) {
    context.addIssue({ ...issue, path: [message.case, ...issue.path] });
  }
});
