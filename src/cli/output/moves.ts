import { type Move, MoveState, type Worker } from "../../../gen/ateapi/worker_pb.js";
import { pathOf, present } from "../../model/refs.js";
import { enumText, orNone } from "./cells.js";

export const MOVE_TITLES = ["ATESPACE", "NAME", "STATE", "TO", "MESSAGE"];

export function moveRow({ actor, state, worker, message }: Move): string[] {
  return [actor?.atespace, actor?.name, enumText(MoveState, state), worker, message].map(orNone);
}

/** `actor default/a1 is RESUMING (to worker w2)`. */
export function moveText({ actor, state, worker, message }: Move): string {
  const detail = worker ? `to worker ${worker}` : message;
  return `actor ${pathOf(present(actor))} is ${enumText(MoveState, state)} (${detail})`;
}

/** How far a worker's evacuation has come. */
export function tallyText({ status }: Worker): string {
  const { moved = 0, movedWithLoss = 0, remaining = 0, moves = [] } = status?.evacuation ?? {};
  const failed = moves.filter(({ state }) => state === MoveState.FAILED).length;
  return `${moved} moved${movedWithLoss > 0 ? ` (${movedWithLoss} with a loss)` : ""}, ${remaining} remaining${failed > 0 ? `, ${failed} failed` : ""}`;
}
