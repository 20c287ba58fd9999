import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { z } from "zod";
import { type Actor, ActorState, type ResumeActorRequest } from "../../../gen/ateapi/actor_pb.js";
import { Control } from "../../../gen/ateapi/service_pb.js";
import type { ActorWait, Sighting } from "../../control/lifecycle/actor-waits.js";
import { type LifecycleCall, operate } from "../../control/lifecycle/operate.js";
import { resumeActor } from "../../domain/actors/lifecycle.js";
import { plan } from "../../domain/actors/placement.js";
import type { Ledger } from "../../domain/ledger.js";
import { find } from "../../domain/objects.js";
import { resumeOrQueue, withdraw } from "../../domain/queue/queue.js";
import { keepLease } from "../../domain/timed-work.js";
import { stateOf } from "../../model/actor.js";
import { QUEUE_SECONDS_MAX } from "../../model/duration.js";
import { keyOf, type Ref } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import type { ApiContext } from "../context.js";
import { type Call, type Endpoint, unary } from "../endpoint.js";
import { within } from "../validation/capacity.js";
import { scopedRef } from "../validation/common.js";

/** A call takes its own ticket back on time. The stored deadline, a little later, is for when it cannot. */
const TICKET_SLACK_MS = 2000;
/** Until a hang-up is recorded its actor may be placed, so the pause between tries is short. */
const GIVE_BACK_RETRY_MS = 250;

type Request = ResumeActorRequest & { actor: Ref };

export function resumeEndpoints(context: ApiContext): Endpoint[] {
  const rules = z.object({ actor: scopedRef, queueSeconds: within(0, QUEUE_SECONDS_MAX) });
  return [
    unary(Control.method.resumeActor, rules, async (request, call) => {
      const { actor, noWait, allowColdStart } = request;
      const queueing = request.queueSeconds > 0 ? withQueue(context, request, call) : undefined;
      let resumed = false;
      const act = (ledger: Ledger, found: Actor): Actor => {
        resumed = stateOf(found) !== ActorState.RUNNING;
        return queueing ? queueing.act(ledger, found) : resumeActor(ledger, found, allowColdStart);
      };
      try {
        const lifecycle = { operation: "resume", actor, noWait, act, queued: queueing?.queued } as const;
        return { actor: await operate(context, call, lifecycle), resumed };
      } catch (error) {
        // The commit that took the ticket may have landed all the same.
        if (error instanceof Refusal && error.reason === "STORE_UNAVAILABLE") queueing?.abandon();
        throw error;
      }
    }),
  ];
}

/** One call's ticket in the queue: taken with the resume, and given back when the call's time is up or it hangs up. */
function withQueue(
  { writer, replica }: ApiContext,
  request: Request,
  call: Call,
): Required<Pick<LifecycleCall, "act" | "queued">> & { abandon: () => void } {
  const id = randomUUID();
  const key = keyOf(request.actor);
  const queueMs = request.queueSeconds * 1000;

  function act(ledger: Ledger, actor: Actor): Actor {
    keepLease(ledger, replica);
    return resumeOrQueue(ledger, actor, request.allowColdStart, {
      id,
      replica,
      dueMs: ledger.clock.nowMs + queueMs + TICKET_SLACK_MS,
    });
  }

  function giveBack(ledger: Ledger): Refusal | undefined {
    if (!withdraw(ledger, key, (ticket) => ticket.id === id)) return undefined;
    const { target } = plan(ledger, find(ledger, "actors", request.actor), request.allowColdStart, (demand) =>
      ledger.fleet.choose(demand),
    );
    const why = target instanceof Refusal ? target : new Refusal("FLEET_FULL", "retry");
    return new Refusal(
      why.reason,
      `after ${request.queueSeconds} s in the queue, ${why.message}`,
      why.details,
    );
  }

  /** Outlasts a full write queue or a failing store, for as long as the ticket would stand. */
  async function keepGivingBack(untilMs: number): Promise<Refusal | undefined> {
    for (;;) {
      try {
        return await writer.decide(giveBack, [key]);
      } catch (error) {
        const passing =
          error instanceof Refusal && ["OVERLOADED", "STORE_UNAVAILABLE"].includes(error.reason);
        if (!passing || performance.now() >= untilMs) throw error;
        await setTimeout(GIVE_BACK_RETRY_MS, undefined, { ref: false });
      }
    }
  }

  async function queued(wait: ActorWait, actor: Actor): Promise<Sighting> {
    const untilMs = performance.now() + queueMs + TICKET_SLACK_MS;
    const sighting = await wait.movedOn(actor, queueMs, call.signal);
    if (sighting) return sighting;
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
