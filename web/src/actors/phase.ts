import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import type { AtespaceSummary } from "../../../gen/berth/v1/survey_pb.js";
import { isWaiting, stateOf } from "../../../src/model/actor.js";
import { type Phase, PHASES, type Word, wordFor } from "../words.js";

export function phaseWord(actor: Actor): Word<Phase> {
  return wordFor(PHASES, isWaiting(actor) ? "waiting" : stateOf(actor));
}

export function countActors({ states, waiting }: AtespaceSummary, phase: Phase): number {
  return phase === "waiting" ? waiting : (states.find(({ state }) => state === phase)?.actors ?? 0);
}
