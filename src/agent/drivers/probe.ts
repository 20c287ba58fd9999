import { get, type IncomingMessage, type RequestOptions } from "node:http";
import { isIPv6 } from "node:net";
import type { WakeupProbe } from "../../../gen/ateapi/template_pb.js";
import { messageOf } from "../../model/text.js";
import { currentSpan, tracedStep } from "../../tracing/tracing.js";
import { delay } from "../delay.js";
import type { Task } from "../driver.js";
import { codeOf } from "../host/files.js";

const TIMEOUT_SECONDS_DEFAULT = 30;
/** A request that hangs is given up, since a later one may be answered. */
const REQUEST_TIMEOUT_MS = 5000;
/** The pause between requests is a tenth of the time waited so far, within these bounds. */
const PAUSE_MS_MIN = 5;
const PAUSE_MS_MAX = 500;
/** As in Kubernetes, a probe follows this many redirects, and passes if it meets one more. */
const REDIRECTS_MAX = 10;
const REDIRECT_STATUSES = [301, 302, 303, 307, 308];
/** Node's own 16 KiB would fail an answer with large cookies, which the kubelet takes. */
const HEADER_BYTES_MAX = 2 ** 20;
/** The kubelet's headers. Workloads recognise a probe by its User-Agent, and skip the login or the log line. */
const HEADERS = { "User-Agent": "kube-probe/1.0", Accept: "*/*" };

export type ProbeTarget = Pick<RequestOptions, "host" | "port" | "socketPath" | "createConnection">;

/** Asks until the workload answers with a status of 200 to 399. If it never does, says what it did instead. */
export function probeFailure(
  probe: WakeupProbe,
  target: ProbeTarget,
  task: Task,
): Promise<string | undefined> {
  return tracedStep("probe", {}, async () => {
    const fault = await keepAsking(probe, target, task);
    if (fault) currentSpan()?.fail("ProbeFailed");
    return fault;
  });
}

async function keepAsking(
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

    // Give even the last request time to be answered. Otherwise "no answer" would replace the real fault in
    // the message.
    const timeoutMs = Math.min(REQUEST_TIMEOUT_MS, Math.max(leftMs, PAUSE_MS_MAX));
    const fault = await ask(target, { path, port: probe.httpGet?.port }, timeoutMs, signal);
    if (fault === undefined) return undefined;
    const seen = `GET ${path}: ${fault}`;
    if (seen !== last && !signal.aborted) progress("ProbePending", seen);
    last = seen;
    await delay(Math.min(Math.max(waitedMs / 10, PAUSE_MS_MIN), PAUSE_MS_MAX), signal);
  }
}

/** One attempt, with its redirects. Gives its fault, if it has one. */
async function ask(
  target: ProbeTarget,
  { path, port }: { path: string; port?: number },
  timeoutMs: number,
  signal: AbortSignal,
): Promise<string | undefined> {
  const deadlineMs = performance.now() + timeoutMs;
  const host = target.host ?? "localhost";
  try {
    const origin = new URL(`http://${isIPv6(host) ? `[${host}]` : host}:${target.port ?? 80}`);
    // A redirect to the workload itself may name the port that the probe dialled, or the one that the
    // workload listens on.
    const ownOrigins = [origin.origin, new URL(`http://${origin.hostname}:${port ?? 80}`).origin];
    let url = new URL(origin.origin + path);
    for (let redirects = 0; ; redirects++) {
      // Always to the target: a redirect must not have the agent dial anything else.
      const options = { ...target, path: url.pathname + url.search, signal };
      const { statusCode = 0, headers } = await answerTo(options, deadlineMs - performance.now());
      if (statusCode < 200 || statusCode >= 400)
        return `status ${statusCode}${redirects > 0 ? ` from ${options.path}` : ""}`;
      if (!REDIRECT_STATUSES.includes(statusCode) || !headers.location) return undefined;
      url = new URL(headers.location, url);
      if (!ownOrigins.includes(url.origin) || redirects === REDIRECTS_MAX) return undefined;
    }
  } catch (error) {
    return codeOf(error) === "ECONNREFUSED" ? "connection refused" : messageOf(error);
  }
}

/** The status and headers, with no wait for the body. */
function answerTo(options: RequestOptions, timeoutMs: number): Promise<IncomingMessage> {
  // The kubelet also takes lines that end in a bare line feed, which Node's strict parser does not.
  const lenient = { insecureHTTPParser: true, maxHeaderSize: HEADER_BYTES_MAX };
  // Any agent, even the one that `false` stands for, would dial by itself and ignore `createConnection`.
  const agent = options.createConnection ? undefined : false;
  const request = get({ ...options, ...lenient, headers: HEADERS, agent });
  let timer: NodeJS.Timeout;
  return new Promise<IncomingMessage>((resolve, reject) => {
    timer = setTimeout(reject, Math.max(timeoutMs, 0), new Error("no answer"));
    request.on("response", resolve).on("error", reject);
  }).finally(() => {
    clearTimeout(timer);
    request.destroy();
  });
}
