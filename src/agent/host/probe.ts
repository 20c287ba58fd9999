import { get, type RequestOptions } from "node:http";
import type { WakeupProbe } from "../../../gen/ateapi/template_pb.js";
import { delay } from "../delay.js";
import type { Task } from "../driver.js";
import { messageOf } from "../messages.js";
import { codeOf } from "./files.js";

const TIMEOUT_SECONDS_DEFAULT = 30;
/** A request that hangs is given up, since a later one may be answered. */
const REQUEST_TIMEOUT_MS = 5000;
/** The pause between requests is a tenth of the time waited so far, within these bounds. */
const PAUSE_MS_MIN = 5;
const PAUSE_MS_MAX = 500;

export type ProbeTarget = Pick<RequestOptions, "host" | "port" | "socketPath">;

/** Asks until the workload answers with a 2xx status. If it never does, says what it did instead. */
export async function probeFailure(
  probe: WakeupProbe,
  target: ProbeTarget,
  { signal, progress }: Task,
): Promise<string | undefined> {
  const path = probe.httpGet?.path || "/";
  const seconds = probe.timeoutSeconds || TIMEOUT_SECONDS_DEFAULT;
  const startMs = performance.now();
  let last = "";
  for (;;) {
    signal.throwIfAborted();
    const waitedMs = performance.now() - startMs;
    const leftMs = seconds * 1000 - waitedMs;
    if (leftMs <= 0) return `the wake-up probe did not pass within ${seconds} s (${last})`;

    // The last request gets a fair time too, or its timeout would hide what the others were told.
    const timeout = Math.min(REQUEST_TIMEOUT_MS, Math.max(leftMs, PAUSE_MS_MAX));
    const fault = await ask({ ...target, path, timeout, signal });
    if (fault === undefined) return undefined;
    const seen = `GET ${path}: ${fault}`;
    if (seen !== last && !signal.aborted) progress("ProbePending", seen);
    last = seen;
    await delay(Math.min(Math.max(waitedMs / 10, PAUSE_MS_MIN), PAUSE_MS_MAX), signal);
  }
}

function ask({ timeout, ...options }: RequestOptions): Promise<string | undefined> {
  return new Promise((resolve) => {
    const finish = (fault: string | undefined): void => {
      clearTimeout(timer);
      request.destroy();
      resolve(fault);
    };
    const request = get({ ...options, agent: false }, ({ statusCode = 0 }) =>
      finish(statusCode >= 200 && statusCode < 300 ? undefined : `status ${statusCode}`),
    );
    const timer = setTimeout(finish, timeout, "no answer");
    request.on("error", (error) =>
      finish(codeOf(error) === "ECONNREFUSED" ? "connection refused" : messageOf(error)),
    );
  });
}
