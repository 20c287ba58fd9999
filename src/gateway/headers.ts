import type { IncomingMessage } from "node:http";
import { TLSSocket } from "node:tls";
import { ACTOR_HEADER, PORT_HEADER } from "../model/gateway-names.js";
import { currentSpan } from "../tracing/tracing.js";
import { ERROR_HEADER } from "./refusal.js";

/** What the workload receives as `Authorization`, since a bearer token in that header is taken as Berth's. */
const WORKLOAD_AUTHORIZATION = "berth-workload-authorization";

/** These speak of one connection, and not of the message. */
const HOP_BY_HOP = [
  "connection",
  "keep-alive",
  "proxy-authenticate",
  "proxy-authorization",
  "proxy-connection",
  "te",
  "trailer",
  "transfer-encoding",
  "upgrade",
];

/** The gateway has acted on these, or writes them itself. */
const NOT_FORWARDED = [
  ACTOR_HEADER,
  PORT_HEADER,
  WORKLOAD_AUTHORIZATION,
  "authorization",
  "expect",
  "forwarded",
  "x-forwarded-for",
  "x-forwarded-host",
  "x-forwarded-proto",
];

/** Only a header that plainly has another scheme is the workload's, so that a mistyped token never reaches it. */
export function credentialOf({ headers: { authorization } }: IncomingMessage): string | undefined {
  return !authorization || /^(?!bearer)[a-z][a-z0-9-]* +\S/i.test(authorization) ? undefined : authorization;
}

/** Headers to replace, by their names in lower case. Undefined removes one. */
export type HeaderChanges = Readonly<Record<string, string | undefined>>;

/** As a flat list of names and values, which keeps their order, case and repeats. */
export function headersForWorkload(
  request: IncomingMessage,
  upgrading: boolean,
  changes: HeaderChanges,
): string[] {
  const { headers, socket } = request;
  const own = credentialOf(request) === undefined ? headers.authorization : undefined;
  const traceparent = currentSpan()?.traceparent;
  const added = {
    traceparent,
    authorization: request.headersDistinct[WORKLOAD_AUTHORIZATION]?.[0] ?? own,
    "transfer-encoding": headers["transfer-encoding"],
    "x-forwarded-for": socket.remoteAddress,
    "x-forwarded-host": headers.host,
    "x-forwarded-proto": socket instanceof TLSSocket ? "https" : "http",
    ...(upgrading && { connection: "upgrade", upgrade: headers.upgrade }),
    ...changes,
  };
  return [
    ...without(request, [...NOT_FORWARDED, ...(traceparent ? ["traceparent"] : []), ...Object.keys(changes)]),
    ...Object.entries(added).flatMap(([name, value]) => (value ? [name, value] : [])),
  ];
}

export function headersForCaller(answer: IncomingMessage, request: IncomingMessage): string[] {
  // Actors that are named by headers share their URLs, so a cache must tell them apart.
  const vary = ACTOR_HEADER in request.headers ? ["vary", `${ACTOR_HEADER}, ${PORT_HEADER}`] : [];
  return [...without(answer, [ERROR_HEADER]), ...vary];
}

/** The bytes of a message's first line and headers. */
export function headOf(firstLine: string, headers: readonly string[]): Buffer {
  const lines = headers.map((text, index) => (index % 2 === 0 ? `${text}: ` : `${text}\r\n`));
  return Buffer.from(`${firstLine}\r\n${lines.join("")}\r\n`, "latin1");
}

export function dropHeaders(headers: readonly string[], names: readonly string[]): string[] {
  return headers.filter((_, index) => !names.includes(headers[index - (index % 2)]?.toLowerCase() ?? ""));
}

function without({ headers, rawHeaders }: IncomingMessage, names: readonly string[]): string[] {
  const listed = (headers.connection ?? "").split(",").map((name) => name.trim().toLowerCase());
  // A body that had lost its length would be read as the next request.
  return dropHeaders(rawHeaders, [
    ...HOP_BY_HOP,
    ...names,
    ...listed.filter((name) => name !== "content-length"),
  ]);
}
