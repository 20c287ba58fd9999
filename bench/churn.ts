import { ActorState, type Actor, type WorkerAssignment } from "../gen/ateapi/actor_pb.js";
import { Control } from "../gen/ateapi/service_pb.js";
import type { Contender } from "./case.js";
import { auditLedger } from "./ledger.js";
import { repeat } from "./load.js";
import { actorFrame, actorName } from "./names.js";
import { mayHostActors, seedActors, seedWorkers } from "./seed.js";
import { startBerth } from "./servers.js";

interface Population {
  readonly workers: number;
  readonly actors: number;
  /** How many of the actors run at any moment. */
  readonly running: number;
}

/**
 * Berth under a standing load: calls take turns to resume a random suspended actor and to suspend a random
 * running one. An actor with a call in flight is in neither list, so every call must change the ledger.
 */
export async function churn(population: Population): Promise<Contender> {
  const server = await startBerth();
  const { connection } = server;
  const suspended = Array.from({ length: population.actors }, (_, index) => index);
  const running: number[] = [];
  let calls = 0;

  async function resume(): Promise<void> {
    const index = takeAny(suspended);
    const { actor, resumed } = await connection.send(Control.method.resumeActor, actorFrame(index));
    const worker = checkActor(actor, index, ActorState.RUNNING)?.worker?.name ?? "no worker";
    if (!resumed) throw new Error(`${actorName(index)} was suspended, yet its resume changed nothing`);
    if (!mayHostActors(worker)) throw new Error(`${actorName(index)} was placed on ${worker}`);
    running.push(index);
  }

  async function suspend(): Promise<void> {
    const index = takeAny(running);
    const { actor } = await connection.send(Control.method.suspendActor, actorFrame(index));
    if (checkActor(actor, index, ActorState.SUSPENDED)) {
      throw new Error(`${actorName(index)} is suspended, yet still has a worker`);
    }
    suspended.push(index);
  }

  await seedWorkers(connection, population.workers);
  await seedActors(connection, population.actors);
  await repeat(population.running, resume);
  return {
    label: `${population.workers.toLocaleString("en")} workers`,
    server,
    call: () => (calls++ % 2 === 0 ? resume() : suspend()),
    audit: () => auditLedger(connection, { ...population, assignments: running.length }),
  };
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

/** Removes a random member in constant time. */
function takeAny(members: number[]): number {
  const position = Math.floor(Math.random() * members.length);
  const taken = members[position];
  const last = members.pop();
  if (taken === undefined || last === undefined) throw new Error("too few actors for the calls in flight");
  if (position < members.length) members[position] = last;
  return taken;
}
