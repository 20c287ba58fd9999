import type { MessageInitShape } from "@bufbuild/protobuf";
import type { AttachRequestSchema } from "../../gen/berth/v1/agent_pb.js";
import { messageOf } from "../model/text.js";

export type ToServer = NonNullable<MessageInitShape<typeof AttachRequestSchema>["message"]>;

/** Queues a message in place of any unsent one about the same subject. With no stream, it is dropped. */
export type Send = (subject: string, message: ToServer) => void;

/** Where an agent says what it does. `console` and a pino logger both fit. */
export interface AgentLog {
  info(message: string): void;
  warn(message: string): void;
}

/** The server keeps only this much of a report's message. */
const MESSAGE_BYTES_MAX = 1000;
/** Room for what went wrong, such as an exit status. */
const HEAD_BYTES = 200;
const GAP = " [...] ";

/** Shortens a text in the middle, since its start says what happened and its end is the latest output. */
export function shorten(text: string): string {
  const bytes = Buffer.from(text);
  if (bytes.length <= MESSAGE_BYTES_MAX) return text;
  const isInsideCharacter = (index: number): boolean => (bytes.readUInt8(index) & 0xc0) === 0x80;
  let headEnd = HEAD_BYTES;
  while (isInsideCharacter(headEnd)) headEnd--;
  let tailStart = bytes.length - (MESSAGE_BYTES_MAX - HEAD_BYTES - GAP.length);
  while (isInsideCharacter(tailStart)) tailStart++;
  return bytes.toString("utf8", 0, headEnd) + GAP + bytes.toString("utf8", tailStart);
}

/** For the `error` field of a report. It is never empty, since that would be read as success. */
export function errorText(error: unknown): string {
  return shorten(messageOf(error)) || "the driver gave no reason";
}

/** Each Progress message costs the server a write. Deadlines are tens of seconds, so this is often enough. */
const PROGRESS_INTERVAL_MS = 1000;

/** Gives the function for `Task.advanced`. Work that ends within the first interval reports nothing. */
export function progressSender(send: Send, subject: string): () => void {
  let sentMs = performance.now();
  return () => {
    if (performance.now() - sentMs < PROGRESS_INTERVAL_MS) return;
    sentMs = performance.now();
    send(`progress ${subject}`, { case: "progress", value: { subject } });
  };
}
