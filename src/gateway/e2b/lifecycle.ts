import { timestampMs } from "@bufbuild/protobuf/wkt";
import type { z } from "zod";
import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import { latestSnapshot, stateOf } from "../../model/actor.js";
import { conditionOf } from "../../model/conditions.js";
import { present, refTo } from "../../model/refs.js";
import { GatewayRefusal } from "../refusal.js";
import { accessTo } from "./info.js";
import type { connectRequest, pauseRequest, timeoutRequest } from "./requests.js";
import { whenNotBusy, type Session } from "./session.js";

/** Resumes a paused sandbox. The timeout of a running one is only ever made longer. */
export async function connect(
  session: Session,
  sandbox: Actor,
  { timeout, memory }: z.output<typeof connectRequest>,
): Promise<object> {
  const { client, call } = session;
  const expireTime = stateOf(sandbox) === ActorState.RUNNING && sandbox.status?.expireTime;
  if (!expireTime || timestampMs(expireTime) < Date.now() + 1000 * timeout)
    await changeTimeout(session, sandbox, { timeout });
  // Also for a running one, since this call is what proves that the key may enter it.
  await whenNotBusy(() =>
    client.control.resumeActor({ actor: refTo(sandbox), withoutMemory: memory === false }, call),
  );
  return accessTo(session, sandbox);
}

export async function changeTimeout(
  { client, call }: Session,
  sandbox: Actor,
  { timeout }: z.output<typeof timeoutRequest>,
): Promise<void> {
  await client.settings.configureActor({ actor: refTo(sandbox), settings: { ttlSeconds: timeout } }, call);
}

/** It is Berth's suspend, since Berth's pause would tie the sandbox to its worker. */
export async function pause(
  { client, call }: Session,
  sandbox: Actor,
  { memory }: z.output<typeof pauseRequest>,
): Promise<void> {
  if (stateOf(sandbox) === ActorState.SUSPENDED)
    throw new GatewayRefusal(409, "the sandbox is paused already");
  const request = { actor: refTo(sandbox), withoutMemory: memory === false };
  const paused = present((await whenNotBusy(() => client.control.suspendActor(request, call))).actor);
  if (request.withoutMemory || latestSnapshot(paused)?.fidelity === SnapshotFidelity.MEMORY) return;
  const cause =
    conditionOf(paused, "StateLost")?.message ?? "its template keeps no memory, so pass keepMemory: false";
  throw new GatewayRefusal(500, `the sandbox is paused, but with its files alone: ${cause}`);
}

export async function kill({ client, call }: Session, sandbox: Actor): Promise<void> {
  await client.control.deleteActor({ actor: refTo(sandbox), anyState: true }, call);
}
