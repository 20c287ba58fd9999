import { buffer } from "node:stream/consumers";
import { EARLIER_BYTES_HEADER } from "../../model/gateway-names.js";
import { OUTPUT_BYTES_MAX } from "../../model/limits.js";
import { present, type Ref } from "../../model/refs.js";
import type { BerthClient } from "../client.js";
import { reasonOf } from "../errors.js";
import { AgentPortError, requestOutput } from "./agent-port.js";
import { SandboxConnector } from "./connector.js";
import { EntranceCache } from "./entrance-cache.js";

/** After this long, the server is asked instead. */
const DIRECT_READ_MS_MAX = 5000;

/**
 * The end of an actor's output. It comes straight from the agent if that can be reached. Otherwise the server
 * fetches it, or gives what it has kept of a crash, or says why there is none.
 */
export async function readOutput(
  client: Pick<BerthClient, "access" | "logs">,
  actor: Ref,
): Promise<{ output: Uint8Array; crashMessage: string }> {
  try {
    const signal = AbortSignal.timeout(DIRECT_READ_MS_MAX);
    const { entrance } = await client.access.openOutput({ actor }, { signal });
    const body = await requestOutput(present(entrance), { bytes: OUTPUT_BYTES_MAX, follow: false }, signal);
    signal.addEventListener("abort", () => body.destroy());
    return { output: await buffer(body), crashMessage: "" };
  } catch {
    return client.logs.getActorLogs({ actor });
  }
}

/**
 * Gives the end of an actor's output as one chunk, which may be empty, and then all that follows until its run
 * ends. It wakes a suspended actor.
 */
export async function* followOutput(
  client: Pick<BerthClient, "access">,
  actor: Ref,
  signal?: AbortSignal,
): AsyncGenerator<Buffer> {
  const entrances = new EntranceCache(async (asked) => {
    try {
      return await client.access.openOutput({ actor }, { signal: asked });
    } catch (error) {
      // Waking takes the editor role, so it is tried only when a viewer's call cannot work.
      if (reasonOf(error) !== "WRONG_ACTOR_STATE") throw error;
      return new SandboxConnector(client, actor).enter(asked);
    }
  }, 0);
  const body = await entrances.use(
    (entrance) => requestOutput(entrance, { bytes: OUTPUT_BYTES_MAX, follow: true }, signal),
    signal,
  );
  const leave = (): void => void body.destroy();
  signal?.addEventListener("abort", leave);
  try {
    const earlierBytes = Number(body.headers[EARLIER_BYTES_HEADER] ?? 0);
    let earlier: Buffer | undefined = Buffer.alloc(0);
    for await (const chunk of body as AsyncIterable<Buffer>) {
      if (!earlier) {
        yield chunk;
        continue;
      }
      earlier = Buffer.concat([earlier, chunk]);
      if (earlier.length < earlierBytes) continue;
      yield earlier.subarray(0, earlierBytes);
      yield earlier.subarray(earlierBytes);
      earlier = undefined;
    }
  } catch {
    signal?.throwIfAborted();
    throw new AgentPortError("the connection to the actor's agent broke, so some output may be missing");
  } finally {
    signal?.removeEventListener("abort", leave);
  }
}
