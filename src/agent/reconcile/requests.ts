import type {
  MeasureRequest,
  OutputRequest,
  SnapshotSearch,
  StoreRequest,
} from "../../../gen/berth/v1/agent_pb.js";
import { delay } from "../delay.js";
import type { Usage } from "../driver.js";
import { errorText, progressSender } from "../messages.js";
import type { RunnerHost } from "./sandbox-runner.js";

// The server sends each of these requests once, and waits for one answer.

/** Progress puts off the server's deadline, so work on the store needs a limit of its own. */
const STORE_MINUTES_MAX = 60;
/** The server waits ten seconds, and figures for some sandboxes are better than none. */
const MEASURE_MS_MAX = 8000;

type Host = Pick<RunnerHost, "driver" | "send" | "halted">;

export async function answerOutput(
  { id, sandboxId, maxBytes }: OutputRequest,
  { driver, send }: Host,
): Promise<void> {
  try {
    const output = await driver.output?.(sandboxId, maxBytes);
    const error = driver.output ? "it has no sandbox for the actor just now" : "its driver keeps none";
    send(id, { case: "output", value: output ? { id, output } : { id, error } });
  } catch (error) {
    send(id, { case: "output", value: { id, error: errorText(error) } });
  }
}

export async function answerMeasure(
  { id, sandboxIds }: MeasureRequest,
  { driver, send }: Host,
): Promise<void> {
  const sandboxes: Record<string, Usage> = {};
  const measuring = sandboxIds.map(async (sandboxId) => {
    const usage = await driver.measure?.(sandboxId);
    if (usage) sandboxes[sandboxId] = usage;
  });
  const finished = new AbortController();
  await Promise.race([Promise.allSettled(measuring), delay(MEASURE_MS_MAX, finished.signal)]);
  finished.abort();
  send(id, { case: "measure", value: { id, sandboxes } });
}

export async function answerSearch(
  { id, actorUid, borrowed }: SnapshotSearch,
  { driver, send, halted }: Host,
): Promise<void> {
  try {
    const snapshots = await withTimeLimit("search", halted, (signal) =>
      driver.snapshots.search?.(actorUid, signal, progressSender(send, id), borrowed),
    );
    send(id, {
      case: "search",
      value: snapshots ? { id, snapshots } : { id, error: "its driver cannot search" },
    });
  } catch (error) {
    send(id, { case: "search", value: { id, error: errorText(error) } });
  }
}

export async function answerStore(
  { id, pageToken, remove }: StoreRequest,
  { driver, send, halted }: Host,
): Promise<void> {
  const advanced = progressSender(send, id);
  try {
    const page = await withTimeLimit("request", halted, (signal) =>
      remove.length > 0
        ? driver.snapshots
            .remove?.(remove, signal, advanced)
            .then(() => ({ snapshots: [], nextPageToken: "" }))
        : driver.snapshots.list?.(pageToken, signal, advanced),
    );
    send(id, {
      case: "store",
      value: page ? { id, ...page } : { id, error: "its driver cannot list its store" },
    });
  } catch (error) {
    send(id, { case: "store", value: { id, error: errorText(error) } });
  }
}

async function withTimeLimit<Result>(
  what: string,
  halted: AbortSignal,
  work: (signal: AbortSignal) => Promise<Result> | undefined,
): Promise<Result | undefined> {
  const finished = new AbortController();
  const signal = AbortSignal.any([halted, finished.signal]);
  const giveUp = async (): Promise<never> => {
    await delay(STORE_MINUTES_MAX * 60_000, signal);
    signal.throwIfAborted();
    throw new Error(`the ${what} was given up after ${STORE_MINUTES_MAX} minutes`);
  };
  try {
    // A race, since a read from a hung mount does not notice the signal.
    return await Promise.race([work(signal), giveUp()]);
  } finally {
    finished.abort();
  }
}
