import { Code, ConnectError } from "@connectrpc/connect";
import { useLayoutEffect, useState } from "preact/hooks";
import { isFromBerth } from "../../../src/client/errors.js";
import { type Ask, DEADLINE_MS } from "./api.js";
import { Cell, useCell } from "./cell.js";
import { endOutage, reportOutage } from "./outages.js";
import { askForToken } from "./session.js";

const PAUSE_MS = 1000;
const BACKOFF_MS_MAX = 4000;
/** Each denial is a line in the server's audit log, and a role seldom changes. */
const DENIED_PAUSE_MS = 60_000;
const PROXY_ADVICE = "A proxy in front of the server must pass on the browser's Host header.";

/** How long a query rests after an answer, and how long it waits for one. */
export interface Pace {
  readonly pauseMs: number;
  readonly deadlineMs: number;
}

const BRISK: Pace = { pauseMs: PAUSE_MS, deadlineMs: DEADLINE_MS };
/** For what changes slowly, or costs the server more than a look at its memory. */
export const SLOW: Pace = { pauseMs: 5000, deadlineMs: 30_000 };
/** For what is read once, and renewed only if it stays on the screen for long. */
export const SELDOM: Pace = { pauseMs: 60_000, deadlineMs: 30_000 };

/** The latest answer or the server's refusal. It has neither until the server has been heard. */
export interface Live<T> {
  readonly data?: T;
  readonly refusal?: ConnectError;
  /** The present query has had no answer yet. Any data or refusal is that of the query before. */
  readonly loading: boolean;
}

type Answer<T> = Omit<Live<T>, "loading">;

/** One attempt to get data. It shows what it gets, and is run again after it ends. */
type Source<T> = (signal: AbortSignal, show: (data: T) => void) => Promise<void>;

const hidden = new Cell(document.hidden);
document.addEventListener("visibilitychange", () => hidden.set(document.hidden));

/** Repeats a query. `key` must change whenever the query does. */
export function usePoll<T>(key: string, ask: Ask<T>, { pauseMs, deadlineMs } = BRISK): Live<T> {
  return useLive(key, async (signal, show) => show(await ask({ signal, timeoutMs: deadlineMs })), pauseMs);
}

/** Keeps a source running while the tab is visible. */
export function useLive<T>(key: string, source: Source<T>, pauseMs = PAUSE_MS): Live<T> {
  const [live, setLive] = useState<Answer<T> & { key?: string; atMs?: number }>({});
  const paused = useCell(hidden);

  useLayoutEffect(() => {
    if (paused) return undefined;
    const stop = new AbortController();
    const { signal } = stop;
    let goodAtMs = live.key === key ? live.atMs : undefined;
    let failures = 0;
    let timer: ReturnType<typeof setTimeout> | undefined;

    function show(answer: Answer<T>): void {
      if (signal.aborted) return;
      [goodAtMs, failures] = [Date.now(), 0];
      endOutage(signal);
      setLive({ ...answer, key, atMs: goodAtMs });
    }

    /** Returns how long to wait before the next attempt. */
    function fail(error: ConnectError): number {
      if (error.code === Code.Unauthenticated) {
        askForToken(error.rawMessage);
      } else if (isFromBerth(error) && error.code !== Code.Unavailable) {
        show({ refusal: error });
      } else if (error.code === Code.PermissionDenied) {
        // With no details, it was refused before it reached the API.
        show({ refusal: new ConnectError(`${error.rawMessage}. ${PROXY_ADVICE}`) });
      } else {
        // The previous query's data stays up while a new query loads. Clear it now, or it would look like the result.
        if (goodAtMs === undefined) setLive({});
        reportOutage(signal, { cause: error.rawMessage, goodAtMs });
        return Math.min(BACKOFF_MS_MAX, PAUSE_MS * 2 ** failures++);
      }
      return error.code === Code.PermissionDenied ? DENIED_PAUSE_MS : pauseMs;
    }

    async function attempt(): Promise<void> {
      const waitMs = await source(signal, (data) => show({ data })).then(
        () => pauseMs,
        (error: unknown) => (signal.aborted ? 0 : fail(ConnectError.from(error))),
      );
      // The jitter keeps many open pages from asking in step.
      if (!signal.aborted) timer = setTimeout(() => void attempt(), waitMs + Math.random() * PAUSE_MS);
    }

    void attempt();
    return () => {
      stop.abort();
      clearTimeout(timer);
      endOutage(signal);
    };
  }, [key, paused]);

  return { ...live, loading: live.key !== key };
}
