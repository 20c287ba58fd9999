import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import { stateOf } from "../../model/actor.js";
import { pathOf, present, type Ref, refTo } from "../../model/refs.js";
import { obstacleToSwap } from "../../model/template-swap.js";
import { eachAtOnce } from "../at-once.js";
import { actors } from "../kinds/actors.js";
import { subjectOf } from "../kinds/kind.js";
import { templates } from "../kinds/templates.js";
import { warmPools } from "../kinds/warm-pools.js";
import { countText } from "../output/cells.js";
import { crashedText, isHalfMoved, moveActor } from "./move-actor.js";
import { movePool } from "./move-pool.js";
import { type Route, uses } from "./route.js";

const MEMORY_WARNING =
  "Memory is not kept: each actor's processes start afresh, with the files in its volumes and its interactive root.";

interface Move {
  readonly subject: string;
  /** Says what became of the object. */
  readonly make: () => Promise<string>;
}

/** What is left to do. Only names are kept of the actors, of which there may be millions. */
interface Survey {
  readonly pools: Move[];
  readonly running: Move[];
  readonly suspended: Move[];
  /** For each actor that is CRASHED, the error that says so. */
  readonly crashed: string[];
}

/**
 * Moves the pools first, so that no claim makes another actor of the old template. The suspended actors come last, since
 * moving them shows nothing of whether the new template starts.
 */
export async function rollOut(
  route: Route,
  { parallel, dryRun }: { parallel: number; dryRun?: boolean },
): Promise<void> {
  const { terminal, attempt, from, to } = route;
  const first = await survey(route);
  const { pools, running, suspended } = first;
  const total = pools.length + running.length + suspended.length;
  if (total + first.crashed.length === 0) {
    terminal.print(`nothing is left on template ${pathOf(from)}`);
    return;
  }
  terminal.note(
    `From ${pathOf(from)} to ${pathOf(to)}: ${countText(pools.length, "warm pool")}, ${running.length} running and ${countText(suspended.length, "suspended actor")}.`,
  );
  terminal.note(MEMORY_WARNING);
  if (dryRun) {
    terminal.print([...pools, ...running, ...suspended].map(({ subject }) => `${subject} would be moved`));
    for (const message of first.crashed) terminal.fail(message);
    return;
  }

  let done = 0;
  // The first running actor goes alone, so that a template which cannot start stops only that one.
  const stages = [
    [pools, 1],
    [running.slice(0, 1), 1],
    [running.slice(1), parallel],
    [suspended, parallel],
  ] as const;
  for (const [moves, atOnce] of stages) {
    await eachAtOnce(moves, atOnce, async ({ subject, make }) => {
      const outcome = await attempt(make, subject);
      if (outcome) terminal.print(`[${++done}/${total}] ${subject} ${outcome}`);
      return outcome !== undefined;
    });
    if (terminal.failed) {
      terminal.note(`Stopped after ${done} of ${total}. Mend the cause, and run this again.`);
      return;
    }
  }

  const last = await survey(route);
  for (const message of last.crashed) terminal.fail(message);
  const late = last.pools.length + last.running.length + last.suspended.length;
  if (late > 0)
    terminal.fail(`${countText(late, "more object")} came to use ${pathOf(from)} meanwhile: run this again`);
  if (!terminal.failed) terminal.print(`nothing is left on template ${pathOf(from)}`);
}

/** It looks in every atespace that the caller may see, since a template can be used from any. It throws if an actor does not fit. */
async function survey(route: Route): Promise<Survey> {
  const { client, from, to } = route;
  const [old, next] = await Promise.all([templates.get(client, from), templates.get(client, to)]);
  const found: Survey = { pools: [], running: [], suspended: [], crashed: [] };
  for await (const page of warmPools.list(client, "")) {
    for (const pool of page.filter((each) => uses(each, from) || (uses(each, to) && each.status?.outdated)))
      found.pools.push({
        subject: subjectOf(warmPools, refTo(pool), from.atespace),
        make: () => movePool(route, pool),
      });
  }
  for await (const page of actors.list(client, "")) {
    for (const actor of page.filter((each) => isToBeMoved(each, route))) {
      const [ref, state] = [refTo(actor), stateOf(actor)];
      const subject = subjectOf(actors, ref, from.atespace);
      const misfit = uses(actor, from) && obstacleToSwap(actor, old, next);
      if (misfit) throw new Error(`${subject} cannot be moved: ${misfit}`);
      const list = state === ActorState.SUSPENDED && !isHalfMoved(actor) ? found.suspended : found.running;
      if (state === ActorState.CRASHED) found.crashed.push(crashedText(actor));
      // What an earlier run left halfway may be down, so it comes first.
      else list[isHalfMoved(actor) ? "unshift" : "push"](actorMove(route, ref, subject));
    }
  }
  return found;
}

/** A function of its own, so that the move holds on to no page of actors. */
function actorMove(route: Route, ref: Ref, subject: string): Move {
  return { subject, make: () => moveActor(route, ref) };
}

/** A pool replaces its own members, and the builder of a golden snapshot belongs to its template. */
function isToBeMoved(actor: Actor, { from, to }: Route): boolean {
  const { warmPool, claimId, buildsGolden, state } = present(actor.status);
  if ((warmPool && !claimId) || buildsGolden || state === ActorState.DELETING) return false;
  return uses(actor, from) || (uses(actor, to) && isHalfMoved(actor));
}
