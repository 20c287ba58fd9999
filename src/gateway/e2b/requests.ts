import type { IncomingMessage } from "node:http";
import { unescape } from "node:querystring";
import { z } from "zod";
import { FORKS_AT_ONCE_MAX } from "../../model/limits.js";
import { GatewayRefusal } from "../refusal.js";
import { notServed } from "./errors.js";

// What the SDK may send. An option that is unknown or not served is refused, unless it is empty.

const BODY_BYTES_MAX = 1024 * 1024;
const TIMEOUT_SECONDS_DEFAULT = 300;
const PAGE_ITEMS_DEFAULT = 100;
const PAGE_ITEMS_MAX = 1000;

function unserved(what: string, instead: string): z.ZodType {
  return z
    .unknown()
    .transform((value) => {
      const isEmpty = value === null || (typeof value === "object" && Object.keys(value).length === 0);
      if (!isEmpty) throw notServed(what, instead);
    })
    .optional();
}

export const SECRETS_ADVICE = "use 'berth create secret' and 'berth allow actor --secret'";
export const VOLUMES_ADVICE = "a sandbox keeps all its files through a pause, and a snapshot shares them";

/** To Berth 0 means never, and to E2B at once. */
const timeout = z
  .int()
  .min(0)
  .default(TIMEOUT_SECONDS_DEFAULT)
  .transform((seconds) => Math.max(seconds, 1));
const texts = z.record(z.string(), z.string()).nullish();
const flag = z.boolean().nullish();

const outbound = z.strictObject({
  allowOut: z.array(z.string()).nullish(),
  denyOut: z.array(z.string()).nullish(),
  rules: unserved("network.rules", SECRETS_ADVICE),
  egressProxy: unserved(
    "network.egressProxy",
    "start the agent with --egress-route to send a name elsewhere",
  ),
});

export const networkRequest = outbound.extend({ allow_internet_access: flag });

export const createRequest = z.strictObject({
  templateID: z.string(),
  timeout,
  metadata: texts,
  envVars: texts,
  autoPause: flag,
  autoPauseMemory: flag,
  autoResume: z.strictObject({ enabled: z.boolean() }).nullish(),
  allow_internet_access: flag,
  network: outbound
    .extend({
      allowPublicTraffic: flag,
      maskRequestHost: unserved(
        "network.maskRequestHost",
        "let the workload accept the gateway's host names",
      ),
      httpsPorts: unserved("network.httpsPorts", "serve plain HTTP, or use 'berth port-forward'"),
    })
    .nullish(),
  secure: z.literal(true, "must be left out, since every sandbox has an access token").nullish(),
  mcp: unserved("mcp", "put the MCP server in a template's image, and start it with a command"),
  iam: unserved("iam", SECRETS_ADVICE),
  volumeMounts: unserved("volumeMounts", VOLUMES_ADVICE),
});

export const connectRequest = z.strictObject({ timeout, memory: flag });
export const timeoutRequest = z.strictObject({ timeout });
export const pauseRequest = z.strictObject({ memory: flag });
export const forkRequest = z.strictObject({
  timeout,
  count: z.int().min(1).max(FORKS_AT_ONCE_MAX).default(1),
});
export const snapshotRequest = z.strictObject({ name: z.string().nullish() });
export const noOptions = z.strictObject({});

const seconds = z.coerce.number().optional();
export const metricsRequest = z.strictObject({ start: seconds, end: seconds });

const paging = z.strictObject({
  limit: z.coerce.number().int().min(1).max(PAGE_ITEMS_MAX).default(PAGE_ITEMS_DEFAULT),
  nextToken: z
    .string()
    .regex(/^\d{15}-[a-z0-9-]+$/, "must come from the page before")
    .optional(),
});
export type Paging = z.output<typeof paging>;

export const snapshotsRequest = paging.extend({
  sandboxID: z.string().optional(),
  name: z.string().optional(),
});
export const sandboxesRequest = paging.extend({
  // The SDK escapes each key and value, and then makes a query of them.
  metadata: z
    .string()
    .default("")
    .transform((query) => [...new URLSearchParams(query)].map((pair) => pair.map((text) => unescape(text)))),
  state: z
    .string()
    .transform((states) => states.split(",").filter(Boolean))
    .pipe(z.array(z.enum(["running", "paused"])))
    .default([]),
  template: z.string().optional(),
  startedAfter: z.coerce.date().optional(),
  order: z.enum(["asc", "desc"]).default("desc"),
});

/** The options of a call, from its query and its body. */
export async function readOptions<Options>(
  request: IncomingMessage,
  query: URLSearchParams,
  schema: z.ZodType<Options>,
): Promise<Options> {
  const { data, error } = schema.safeParse({ ...Object.fromEntries(query), ...(await readBody(request)) });
  if (!error) return data;
  const [{ path, message }] = error.issues as [z.core.$ZodIssue];
  throw new GatewayRefusal(400, `${path.join(".") || "the request"}: ${message}`);
}

async function readBody(request: IncomingMessage): Promise<object> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false }) as AsyncIterable<Buffer>) {
    if ((bytes += chunk.length) > BODY_BYTES_MAX)
      throw new GatewayRefusal(413, `the body must take at most ${BODY_BYTES_MAX} bytes`);
    chunks.push(chunk);
  }
  try {
    return z.looseObject({}).parse(JSON.parse(Buffer.concat(chunks).toString() || "{}"));
  } catch {
    throw new GatewayRefusal(400, "the body must be a JSON object");
  }
}
