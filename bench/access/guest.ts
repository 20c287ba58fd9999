import { buffer } from "node:stream/consumers";
import { GUEST_PORT } from "../../src/model/guest.js";
import type { Site } from "./site.js";

/** Before each message of a Connect stream: a byte of flags, and the length. */
const PREFIX_BYTES = 5;

interface Event {
  readonly data?: { readonly stdout?: string };
  readonly end?: { readonly exited?: boolean; readonly exitCode?: number };
}

/** Runs a command through the gateway, in the guest's own protocol. Gives its output, and rejects if it fails. */
export async function runCommand(site: Site, actor: string, [cmd, ...args]: string[]): Promise<string> {
  const message = Buffer.from(JSON.stringify({ process: { cmd, args }, stdin: false }));
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(message.length, 1);
  const response = await site.call(actor, {
    port: GUEST_PORT,
    path: "/process.Process/Start",
    headers: { "content-type": "application/connect+json" },
    body: [Buffer.concat([prefix, message])],
  });
  const events: Event[] = [];
  for (let rest = await buffer(response); rest.length > 0;) {
    const end = PREFIX_BYTES + rest.readUInt32BE(1);
    events.push((JSON.parse(rest.toString("utf8", PREFIX_BYTES, end)) as { event?: Event }).event ?? {});
    rest = rest.subarray(end);
  }
  if (!events.some(({ end }) => end?.exited && !end.exitCode))
    throw new Error(`${cmd ?? ""} failed in the sandbox: ${JSON.stringify(events)}`);
  return events.map(({ data }) => Buffer.from(data?.stdout ?? "", "base64").toString()).join("");
}
