import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { type Actor, ActorState, type ResumeActorRequest } from "../../../gen/ateapi/actor_pb.js";
import { resumeActor } from "../../domain/actors/lifecycle.js";
import { STOP_MS_MAX } from "../../domain/actors/operations.js";
import { planWithinQuota } from "../../domain/actors/placement.js";
import { actorRow, ACTORS } from "../../domain/actors/tables.js";
import { keepLease } from "../../domain/agents/leases.js";
import { command, type Ledger } from "../../domain/ledger.js";
import { find } from "../../domain/objects.js";
import { resumeOrQueue, withdraw } from "../../domain/queue/queue.js";
import { forgetMemory } from "../../domain/snapshots/snapshots.js";
import { stateOf } from "../../model/actor.js";
import { keyOf, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import type { ActorChange, ActorWait } from "./actor-waits.js";
import { type Cancellable, type Lifecycle, operate, type Steps } from "./operate.js";

/** A call takes its own ticket back on time. The stored deadline, a little later, is for when it cannot. */
const TICKET_SLACK_MS = 2000;
/** Until a hang-up is recorded its actor may be placed, so the pause between tries is short. */
const GIVE_BACK_RETRY_MS = 250;

type Request = ResumeActorRequest & { actor: Ref };

/** `resumed` is false if the actor was RUNNING already. */
export async function resume(
  server: Lifecycle,
  request: Request,
  call: Cancellable,
): Promise<{ actor: Actor; resumed: boolean }> {
  const ticket = request.queueSeconds > 0 || server.fairShare ? withQueue(server, request, call) : undefined;
  const act =
    ticket?.act ??
    ((ledger: Ledger, actor: Actor): Actor => resumeActor(ledger, actor, request.allowColdStart));
  try {
    const { before, actor } = await operate(server, request, call, {
      operation: "resume",
      act: (ledger, found) => act(ledger, request.withoutMemory ? forgetMemory(ledger, found) : found),
      queued: ticket?.queued,
    });
    return { actor, resumed: stateOf(before) !== ActorState.RUNNING };
  } catch (error) {
    // The commit that took the ticket may have landed all the same.
    if (error instanceof Refusal && error.reason === "STORE_UNAVAILABLE") ticket?.abandon();
    throw error;
  }
}

/** One call's ticket in the queue: taken with the resume, and given back when the call's time is up or it hangs up. */
function withQueue(
  { writer, replica }: Lifecycle,
  request: Request,
  call: Cancellable,
): Required<Pick<Steps, "act" | "queued">> & { abandon: () => void } {
  const id = randomUUID();
  const key = keyOf(request.actor);
  const onlyAtHead = request.queueSeconds === 0;
  const queueMs = onlyAtHead ? STOP_MS_MAX : request.queueSeconds * 1000;

  function act(ledger: Ledger, actor: Actor): Actor {
    keepLease(ledger, replica);
    const ticket = { id, replica, dueMs: ledger.clock.nowMs + queueMs + TICKET_SLACK_MS };
    return resumeOrQueue(ledger, actor, request.allowColdStart, ticket, { onlyAtHead });
  }

  function giveBack(ledger: Ledger): Refusal | undefined {
    if (!withdraw(ledger, key, (ticket) => ticket.id === id)) return undefined;
    const { target } = planWithinQuota(ledger, find(ledger, ACTORS, request.actor), request.allowColdStart);
    const why = target instanceof Refusal ? target : new Refusal("FLEET_FULL", "retry");
    return new Refusal(why.reason, `after ${queueMs / 1000} s in the queue, ${why.message}`, why.details);
  }

  /** Outlasts a full write queue or a failing store, for as long as the ticket would stand. */
  async function keepGivingBack(untilMs: number): Promise<Refusal | undefined> {
    for (;;) {
      try {
        return await writer.run(command("give back ticket", [actorRow(request.actor)], giveBack));
      } catch (error) {
        const passing =
          error instanceof Refusal && ["OVERLOADED", "STORE_UNAVAILABLE"].includes(error.reason);
        if (!passing || performance.now() >= untilMs) throw error;
        await setTimeout(GIVE_BACK_RETRY_MS, undefined, { ref: false });
      }
    }
  }

  async function queued(wait: ActorWait, actor: Actor): Promise<ActorChange> {
    const untilMs = performance.now() + queueMs + TICKET_SLACK_MS;
    const change = await wait.movedOn(actor, queueMs, call.signal);
    if (change) return change;
    const refusal = await keepGivingBack(untilMs);
    if (refusal) throw refusal;
    // It left the queue just before the ticket came back, or the ticket went with this server's lease.
    const late = await wait.movedOn(actor, 0, call.signal);
    if (late) return late;
    throw new Refusal("STILL_IN_FLIGHT", "this call lost its place in the queue; call again");
  }

  function abandon(): void {
    // Nobody waits for this, and if it fails the ticket still ends with its deadline or this server's lease.
    keepGivingBack(performance.now() + queueMs + TICKET_SLACK_MS).catch(() => undefined);
  }
  return { act, queued, abandon };
}
