import dns from "node:dns/promises";
import { once } from "node:events";
import { get as httpGet, type IncomingMessage } from "node:http";
import { get as httpsGet } from "node:https";
import { setTimeout as sleep } from "node:timers/promises";
import { ConnectError } from "@connectrpc/connect";
import { type Worker, WorkerState } from "../../gen/ateapi/worker_pb.js";
import { isLoopbackAddress } from "../client/address.js";
import type { BerthClient } from "../client/client.js";
import type { Credentials } from "../client/credentials.js";
import { isFromBerth, systemCodeOf } from "../client/errors.js";
import { handshakeFault } from "../client/handshake.js";
import { listPages } from "../client/pages.js";
import { workerClass } from "../model/sandbox-class.js";

const RETRY_INTERVAL_MS = 500;
/** A Service with no endpoints may drop packets, and the kernel would wait on those for minutes. */
const ATTEMPT_MS_MAX = 10_000;
/** Even the last attempt gets long enough to fail for its own reason. */
const ATTEMPT_MS_MIN = 2000;
/** Berth's answer is a few hundred bytes. More is from something else. */
const BODY_CHARACTERS_MAX = 16_384;
const BODY_CHARACTERS_SHOWN = 300;
/** The errors of a lookup or a connection while a Helm release is still starting. */
const NOT_THERE_YET = /^(ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ECONNRESET|EHOSTUNREACH|ENETUNREACH|ETIMEDOUT)$/;

export interface ProbeOptions {
  /** The HTTP port. */
  readonly url: URL;
  readonly credentials: Credentials;
  readonly client: BerthClient;
  /** What to call the client's address. */
  readonly server: string;
  /** Each as `NAMESPACE/NAME`. */
  readonly pools: readonly string[];
  /** For all steps together. */
  readonly timeoutMs: number;
  readonly report: { passed(line: string): void; failed(line: string): void; waiting(line: string): void };
}

/** Checks a release from outside, and reports each step. It stops at a failure, except that every pool is judged. */
export async function probe({
  url,
  credentials,
  client,
  server,
  pools,
  timeoutMs,
  report,
}: ProbeOptions): Promise<void> {
  const deadlineMs = performance.now() + timeoutMs;

  async function step(name: string, check: (signal: AbortSignal) => Promise<string>): Promise<boolean> {
    for (;;) {
      const leftMs = Math.max(ATTEMPT_MS_MIN, deadlineMs - performance.now());
      try {
        report.passed(`${name}: ${await within(Math.min(ATTEMPT_MS_MAX, leftMs), check)}`);
        return true;
      } catch (error) {
        const { why, transient } = diagnose(error as Error);
        if (!transient || performance.now() >= deadlineMs) {
          report.failed(`${name}: ${why}${transient ? `; gave up after ${timeoutMs / 1000}s` : ""}`);
          return false;
        }
        report.waiting(`${name}: ${why}; trying again`);
        await sleep(RETRY_INTERVAL_MS);
      }
    }
  }

  const host = url.hostname.replace(/[[\]]/g, "");
  const healthUrl = new URL("/admin/healthz", url);
  let workers: Worker[] = [];
  const reached =
    (await step(`resolve ${host}`, () => resolve(host))) &&
    (await step(`health ${healthUrl.href}`, (signal) => checkHealth(healthUrl, credentials, signal))) &&
    (await step(`workers ${server}`, async (signal) => {
      workers = await listWorkers(client, signal);
      return `${workers.length} listed`;
    }));
  if (!reached) return;

  for (const pool of pools) {
    const members = workers.filter((worker) => `${worker.workerNamespace}/${worker.workerPool}` === pool);
    const registered = members.filter(workerClass);
    const active = registered.filter(({ status }) => status?.state === WorkerState.ACTIVE);
    const counts = `${members.length} created, ${registered.length} registered, ${active.length} of those ACTIVE`;
    if (active.length > 0) report.passed(`pool ${pool}: ${counts}`);
    else report.failed(`pool ${pool}: no registered worker is ACTIVE (${counts})`);
  }
}

async function resolve(host: string): Promise<string> {
  return (await dns.lookup(host, { all: true })).map(({ address }) => address).join(", ");
}

async function checkHealth(url: URL, { token, context }: Credentials, signal: AbortSignal): Promise<string> {
  const secure = url.protocol === "https:";
  if (token && !secure && !isLoopbackAddress(url.host))
    throw new Error("a token is not sent in the clear to a host that is not loopback; use https://");
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  const options = { headers, secureContext: context, agent: false, signal };
  const request = (secure ? httpsGet : httpGet)(url, options).on("error", () => undefined);
  const [response] = (await once(request, "response")) as [IncomingMessage];
  let body = "";
  for await (const chunk of response.setEncoding("utf8")) {
    body += chunk as string;
    if (body.length > BODY_CHARACTERS_MAX) break;
  }

  const status = `status ${response.statusCode ?? 0}`;
  const health = parseHealth(body);
  if (response.statusCode !== 200 || health?.status !== "ok")
    throw new Error(`${status}: ${body.trim().slice(0, BODY_CHARACTERS_SHOWN)}`);
  if (health.reload_faults?.length)
    throw new Error(`${status}, but a changed file is not in force: ${String(health.reload_faults)}`);
  return status;
}

function parseHealth(body: string): { status?: string; reload_faults?: string[] } | undefined {
  try {
    return JSON.parse(body) as object;
  } catch {
    return undefined;
  }
}

async function listWorkers({ control }: BerthClient, signal: AbortSignal): Promise<Worker[]> {
  const workers: Worker[] = [];
  for await (const page of listPages(control.listWorkers, {}, { signal })) workers.push(...page.workers);
  return workers;
}

/** Limits the time of `work`. The signal alone would not do, since a DNS lookup cannot be cancelled. */
async function within<T>(milliseconds: number, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  const over = new AbortController();
  const late = sleep(milliseconds, undefined, { signal: over.signal }).then(() => {
    throw Object.assign(new Error("no answer"), { code: "ETIMEDOUT" });
  });
  return Promise.race([work(over.signal), late]).finally(() => over.abort());
}

/** What went wrong, and whether to try again. Only a failure to connect is worth that, never a bad answer. */
function diagnose(error: Error): { why: string; transient: boolean } {
  if (error instanceof ConnectError && isFromBerth(error)) return { why: error.message, transient: false };
  const wrapped = new Error("", { cause: error });
  const code = systemCodeOf(wrapped) ?? "";
  if (NOT_THERE_YET.test(code)) return { why: code, transient: true };
  return { why: handshakeFault(wrapped) ?? ConnectError.from(error).rawMessage, transient: false };
}
