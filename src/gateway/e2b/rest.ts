import type { IncomingMessage } from "node:http";
import type { z } from "zod";
import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import type { Exchange } from "../forwarder.js";
import type { GatewayRefusal } from "../refusal.js";
import { createSandbox, forkSandbox } from "./create.js";
import { notServed, restRefusalOf } from "./errors.js";
import { getInfo, getMetrics } from "./info.js";
import { connect, kill, pause, changeTimeout } from "./lifecycle.js";
import { listSandboxes } from "./listing.js";
import { updateNetwork } from "./network.js";
import { Page } from "./page.js";
import * as requests from "./requests.js";
import { findSandbox, type Session } from "./session.js";
import { createSnapshot, deleteSnapshot, listSnapshots } from "./snapshots.js";
import { findOrigin } from "./templates.js";

interface Call {
  readonly session: Session;
  readonly request: IncomingMessage;
  readonly query: URLSearchParams;
  /** The part of the path that names a sandbox, a template or a snapshot. */
  readonly id: string;
}

/** `serve` gives the body, or undefined if there is none. */
interface Operation {
  readonly pattern: RegExp;
  readonly serve: (call: Call) => Promise<unknown>;
}

function operation<Options>(
  line: string,
  schema: z.ZodType<Options>,
  handle: (session: Session, options: Options, id: string) => Promise<unknown>,
): Operation {
  return {
    pattern: new RegExp(`^${line.replace("[/v2]", "(?:/v2)?").replace("ID", "([^/]+)")}$`),
    serve: async ({ session, request, query, id }) =>
      handle(session, await requests.readOptions(request, query, schema), id),
  };
}

function onSandbox<Options>(
  line: string,
  schema: z.ZodType<Options>,
  handle: (session: Session, actor: Actor, options: Options) => Promise<unknown>,
): Operation {
  return operation(line, schema, async (session, options, id) =>
    handle(session, await findSandbox(session, id), options),
  );
}

const OPERATIONS = [
  operation("POST [/v2]/sandboxes", requests.createRequest, createSandbox),
  operation("GET /v2/sandboxes", requests.sandboxesRequest, listSandboxes),
  onSandbox("GET /sandboxes/ID", requests.noOptions, getInfo),
  onSandbox("DELETE /sandboxes/ID", requests.noOptions, kill),
  onSandbox("POST [/v2]/sandboxes/ID/connect", requests.connectRequest, connect),
  onSandbox("POST /sandboxes/ID/timeout", requests.timeoutRequest, changeTimeout),
  onSandbox("POST /sandboxes/ID/pause", requests.pauseRequest, pause),
  onSandbox("POST /sandboxes/ID/fork", requests.forkRequest, forkSandbox),
  onSandbox("GET /sandboxes/ID/metrics", requests.metricsRequest, getMetrics),
  onSandbox("PUT /sandboxes/ID/network", requests.networkRequest, updateNetwork),
  onSandbox("POST /sandboxes/ID/snapshots", requests.snapshotRequest, createSnapshot),
  operation("GET /snapshots", requests.snapshotsRequest, listSnapshots),
  operation("DELETE /templates/ID", requests.noOptions, (session, _, id) => deleteSnapshot(session, id)),
  operation("GET /templates/aliases/ID", requests.noOptions, async (session, _, id) => {
    await findOrigin(session, id);
    return { templateID: id, public: false };
  }),
];

/** Serves one call of E2B's REST API. */
export async function serveRest(
  { request, response }: Exchange,
  open: () => Promise<Session>,
): Promise<void> {
  try {
    const session = await open();
    const { pathname, searchParams: query } = new URL(`http://gateway${request.url ?? ""}`);
    const line = `${request.method ?? ""} ${pathname}`;
    // The route of a template's tags looks like the delete of a snapshot.
    const found = pathname !== "/templates/tags" && OPERATIONS.find(({ pattern }) => pattern.test(line));
    if (!found) throw unknownOperation(line);
    const result = await found.serve({ session, request, query, id: found.pattern.exec(line)?.[1] ?? "" });
    if (result === undefined) return void response.writeHead(204).end();
    if (result instanceof Page && result.nextToken) response.setHeader("x-next-token", result.nextToken);
    // E2B's other SDKs tell an answer's type by its exact status.
    const created = /^POST .*\/(sandboxes|fork|snapshots)$/.test(line);
    response
      .writeHead(created ? 201 : 200, { "content-type": "application/json", "cache-control": "no-store" })
      .end(JSON.stringify(result instanceof Page ? result.items : result));
  } catch (error) {
    throw restRefusalOf(error);
  } finally {
    request.resume();
  }
}

function unknownOperation(line: string): GatewayRefusal {
  if (line.includes("/templates"))
    return notServed(
      "template builds and their tags",
      "build an image, and run 'berth create template NAME --sandbox-class gvisor --image IMAGE --interactive'",
    );
  if (line.includes("/volume")) return notServed("volumes", requests.VOLUMES_ADVICE);
  if (line.includes("/secrets")) return notServed("E2B's secrets", requests.SECRETS_ADVICE);
  return notServed(line, "its manual lists what it serves of E2B's API");
}
