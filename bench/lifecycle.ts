import { Code } from "@connectrpc/connect";
import { type Actor, ActorState, type WorkerAssignment } from "../gen/ateapi/actor_pb.js";
import { Control } from "../gen/ateapi/service_pb.js";
import { type Connection, StatusError } from "./connection.js";
import { actorFrame, actorName } from "./names.js";
import { indexOfWorker, isUsable } from "./seed.js";

/** Resumes a suspended actor, and rejects unless it then runs on a worker of its class. */
export async function resumeActor(
  connection: Connection,
  index: number,
  request = actorFrame(index),
): Promise<WorkerAssignment> {
  const { actor, resumed } = await connection.send(Control.method.resumeActor, request);
  const assignment = checkActor(actor, index, ActorState.RUNNING);
  const worker = assignment?.worker?.name ?? "no worker";
  if (!resumed) throw new Error(`${actorName(index)} was suspended, yet its resume changed nothing`);
  if (!assignment || !isUsable(indexOfWorker(worker)))
    throw new Error(`${actorName(index)} was placed on ${worker}`);
  return assignment;
}

export async function suspendActor(
  connection: Connection,
  index: number,
  request = actorFrame(index),
): Promise<void> {
  const { actor } = await connection.send(Control.method.suspendActor, request);
  if (checkActor(actor, index, ActorState.SUSPENDED)) {
    throw new Error(`${actorName(index)} is suspended, yet still has a worker`);
  }
}

/** Resumes a suspended actor, and rejects unless that is refused for want of room. */
export async function expectFleetFull(connection: Connection, index: number): Promise<void> {
  try {
    await connection.send(Control.method.resumeActor, actorFrame(index));
  } catch (error) {
    if (error instanceof StatusError && error.is(Code.ResourceExhausted, "FLEET_FULL")) return;
    throw error;
  }
  throw new Error(`${actorName(index)} was placed on a full fleet`);
}

/** Throws unless the answer is the actor that was asked for, in `state`; returns its assignment. */
function checkActor(
  actor: Actor | undefined,
  index: number,
  state: ActorState,
): WorkerAssignment | undefined {
  const name = actorName(index);
  if (actor?.metadata?.name !== name)
    throw new Error(`the answer for ${name} was about another actor, or none`);
  if (actor.status?.state !== state) throw new Error(`${name} should be ${ActorState[state]}, and is not`);
  return actor.status.workerAssignment;
}
