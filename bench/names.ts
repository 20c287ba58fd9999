import { ResumeActorRequestSchema } from "../gen/ateapi/actor_pb.js";
import { frame } from "./connection.js";

export const ATESPACE = "default";

/** Every actor's name has one length, so that one encoded request serves for them all. */
const ACTOR_DIGITS = 8;

export function actorName(index: number): string {
  return `actor-${String(index).padStart(ACTOR_DIGITS, "0")}`;
}

const firstFrame = frame(ResumeActorRequestSchema, { actor: { atespace: ATESPACE, name: actorName(0) } });
const nameOffset = firstFrame.indexOf(actorName(0));

/** A request to resume or to suspend an actor: the two are the same on the wire. */
export function actorFrame(index: number): Buffer {
  const request = Buffer.from(firstFrame);
  request.write(actorName(index), nameOffset, "latin1");
  return request;
}
