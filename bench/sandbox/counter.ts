import { once } from "node:events";
import { get, type IncomingMessage } from "node:http";
import { text } from "node:stream/consumers";
import type { ProbeTarget } from "../../src/agent/drivers/probe.js";

const ANSWER_MS_MAX = 30_000;

/** Raises the test image's count. It lives only in memory, so it tells a restore from a start. */
export async function expectCount(target: ProbeTarget, expected: number): Promise<void> {
  const signal = AbortSignal.timeout(ANSWER_MS_MAX);
  const request = get({ ...target, path: "/cgi-bin/count", agent: false, signal });
  const [response] = (await once(request, "response")) as [IncomingMessage];
  const count = (await text(response)).trim();
  if (count !== String(expected)) throw new Error(`a sandbox counted "${count}", and not ${expected}`);
}
