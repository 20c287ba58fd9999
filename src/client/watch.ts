import { setTimeout as sleep } from "node:timers/promises";
import { Code, ConnectError } from "@connectrpc/connect";
import type { Actor } from "../../gen/ateapi/actor_pb.js";
import type { Worker } from "../../gen/ateapi/worker_pb.js";
import { WatchEvent } from "../../gen/berth/v1/watch_pb.js";
import { backoffMs } from "./backoff.js";
import type { BerthClient } from "./client.js";
import { isFromBerth, reasonOf } from "./errors.js";

/** With their pauses, about a minute: enough for a server to restart. */
const RETRIES_MAX_DEFAULT = 20;
const BACKOFF_MS_MAX = 5000;

/** What a watch yields. Bookmarks are empty until `synced`. */
export type WatchUpdate<T> =
  | { readonly type: "put" | "deleted"; readonly object: T; readonly bookmark: string }
  /** All that existed has been yielded, and changes follow. */
  | { readonly type: "synced"; readonly bookmark: string }
  /** The watch could not resume. Forget what it has said: the current state follows, then `synced`. */
  | { readonly type: "reset" };

export interface WatchOptions {
  /** Only the object of this name, which need not exist yet. */
  readonly name?: string;
  /** Starts after the update that carried it, in place of the current state. */
  readonly bookmark?: string;
  /** Ends the watch, with no error. So does closing the client. */
  readonly signal?: AbortSignal;
  /** How many times in a row to reconnect before the error is thrown: 20 by default. */
  readonly retriesMax?: number;
  /** Told of each failure that will be retried, and how many there have been in a row. */
  readonly onRetry?: (error: ConnectError, failures: number) => void;
}

type Open<T> = (
  bookmark: string,
  signal: AbortSignal,
) => AsyncIterable<{ event: WatchEvent; object: T | undefined; bookmark: string }>;

/** Follows workers, resuming after a lost connection, on any replica. A server that has never answered is an error at once. */
export function watchWorkers(
  client: BerthClient,
  options: WatchOptions = {},
): AsyncGenerator<WatchUpdate<Worker>, void> {
  return resuming(client, options, async function* (bookmark, signal) {
    for await (const message of client.watch.watchWorkers({ name: options.name, bookmark }, { signal }))
      yield { ...message, object: message.worker };
  });
}

/** As `watchWorkers`, for the actors of one atespace or, with none given, of all. */
export function watchActors(
  client: BerthClient,
  options: WatchOptions & { readonly atespace?: string } = {},
): AsyncGenerator<WatchUpdate<Actor>, void> {
  const { atespace, name } = options;
  return resuming(client, options, async function* (bookmark, signal) {
    for await (const message of client.watch.watchActors({ atespace, name, bookmark }, { signal }))
      yield { ...message, object: message.actor };
  });
}

async function* resuming<T>(
  client: BerthClient,
  { bookmark = "", signal: cancelled, retriesMax = RETRIES_MAX_DEFAULT, onRetry }: WatchOptions,
  open: Open<T>,
): AsyncGenerator<WatchUpdate<T>, void> {
  // Leaving a loop over one of Connect's streams does not end the call.
  const left = new AbortController();
  const signal = AbortSignal.any([left.signal, client.closed, ...(cancelled ? [cancelled] : [])]);
  let [answered, midOpening, synced, failures] = [false, false, false, 0];
  try {
    for (;;) {
      try {
        for await (const { event, object, bookmark: next } of open(bookmark, signal)) {
          [answered, midOpening] = [true, !next];
          if (next) [bookmark, failures] = [next, 0];
          if (object) yield { type: event === WatchEvent.DELETED ? "deleted" : "put", object, bookmark };
          if (event === WatchEvent.SYNCED && !synced) {
            synced = true;
            yield { type: "synced", bookmark };
          }
        }
        throw new ConnectError("the server ended the watch", Code.Unavailable);
      } catch (thrown) {
        if (signal.aborted) return;
        const error = ConnectError.from(thrown);
        const expired = reasonOf(error) === "BOOKMARK_EXPIRED";
        if (!(expired || (answered && isTransient(error))) || ++failures > retriesMax) throw error;
        onRetry?.(error, failures);
        // An opening that was cut short has no bookmark to resume from either.
        if (expired || midOpening) {
          [bookmark, midOpening, synced] = ["", false, false];
          yield { type: "reset" };
        }
      }
      await sleep(backoffMs(failures - 1, BACKOFF_MS_MAX), undefined, { signal }).catch(() => undefined);
    }
  } finally {
    left.abort();
  }
}

function isTransient(error: ConnectError): boolean {
  return error.code === Code.Unavailable || !isFromBerth(error);
}
