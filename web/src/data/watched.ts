import { type CallOptions, Code, ConnectError } from "@connectrpc/connect";
import { useRef } from "preact/hooks";
import { WatchEvent } from "../../../gen/berth/v1/watch_pb.js";
import { DEADLINE_MS } from "./api.js";
import { type Live, useLive } from "./live.js";

/** A stream is reopened after this long, because a quiet one looks the same as one that the network has dropped. */
const STREAM_MS_MAX = 60_000;

/** An object, or that there is none, and whether this view has seen it go. */
export type Watched<T> = { readonly object: T } | { readonly object?: undefined; readonly deleted: boolean };

/** Follows one object. Its whole state is one message, so each new stream starts afresh, with no bookmark. */
export function useWatched<M extends { event: WatchEvent }, T>(
  key: string,
  open: (options: CallOptions) => AsyncIterable<M>,
  objectOf: (message: M) => T | undefined,
): Live<Watched<T>> {
  const existed = useRef(false);
  return useLive(key, async (signal, show) => {
    const end = new AbortController();
    let timer = setTimeout(
      () => end.abort(new ConnectError("the watch did not open in time", Code.Unavailable)),
      DEADLINE_MS,
    );
    let object: T | undefined;
    let synced = false;
    try {
      for await (const message of open({ signal: AbortSignal.any([signal, end.signal]) })) {
        if (message.event === WatchEvent.PUT) [object, existed.current] = [objectOf(message), true];
        if (message.event === WatchEvent.DELETED) object = undefined;
        if (message.event === WatchEvent.SYNCED) {
          synced = true;
          clearTimeout(timer);
          timer = setTimeout(() => end.abort(), STREAM_MS_MAX);
        }
        if (synced) show(object === undefined ? { deleted: existed.current } : { object });
      }
    } catch (error) {
      const renew = end.signal.aborted || ConnectError.from(error).code === Code.OutOfRange;
      if (!(synced && renew)) throw error;
    } finally {
      clearTimeout(timer);
      end.abort();
    }
  });
}
