// Writes to the server that its argument names until it is sent a message, and answers with its longest wait.
// It is a process of its own, so that the wait leaves out the time in which the load generator is busy.
import { setTimeout as sleep } from "node:timers/promises";
import { Control } from "../gen/ateapi/service_pb.js";
import { Connection } from "./connection.js";

const PAUSE_BETWEEN_WRITES_MS = 20;

const connection = new Connection(process.argv[2] ?? "");
const write = (count: number): Promise<unknown> =>
  connection.call(Control.method.createAtespace, { atespace: { metadata: { name: `other-${count}` } } });

const stop = new AbortController();
process.once("message", () => stop.abort());
await write(0);
process.send?.("ready");

let longestMs = 0;
for (let count = 1; !stop.signal.aborted; count++) {
  const startMs = performance.now();
  await write(count);
  longestMs = Math.max(longestMs, performance.now() - startMs);
  await sleep(PAUSE_BETWEEN_WRITES_MS);
}
connection.close();
process.send?.(longestMs);
