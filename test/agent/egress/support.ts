import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Server, type Socket } from "node:net";
import { create, type MessageInitShape } from "@bufbuild/protobuf";
import { onTestFinished } from "vitest";
import { EgressSchema } from "../../../gen/berth/v1/agent_pb.js";
import type { Resolve } from "../../../src/agent/egress/dialer.js";
import type { EgressOptions } from "../../../src/agent/egress/options.js";
import { SandboxEgress } from "../../../src/agent/egress/sandbox-egress.js";
import { WorkerEgress } from "../../../src/agent/egress/worker-egress.js";

type Policy = MessageInitShape<typeof EgressSchema>;

export const SEED = Buffer.alloc(32, 7);
const NO_DNS: Resolve = () => Promise.reject(Object.assign(new Error("no DNS"), { code: "ENOTFOUND" }));

/** Listens on loopback until the test ends, and gives the port. */
export async function listen(server: Server) {
  const sockets = new Set<Socket>();
  server.on("connection", (socket) => sockets.add(socket.on("error", () => undefined)));
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return (server.address() as AddressInfo).port;
}

/** One sandbox's egress, with plain sockets in place of the tunnel. It never asks a real DNS server. */
export async function egressWith(policy: Policy, options: EgressOptions = {}, resolve = NO_DNS) {
  const worker = new WorkerEgress(options, resolve);
  worker.useSeed(SEED);
  const reports: { hostname: string; port: number; message: string }[][] = [];
  const egress = new SandboxEgress(worker, (refusals) => reports.push(refusals));
  const setPolicy = (next: Policy) => egress.setPolicy(create(EgressSchema, next));
  setPolicy(policy);
  const entrance = createServer({ allowHalfOpen: true });
  const entrancePort = await listen(entrance);

  /** A program's connection to the address of `hostname`. */
  async function dial(hostname: string, port: number) {
    const socket = connect(entrancePort, "127.0.0.1").on("error", () => undefined);
    onTestFinished(() => void socket.destroy());
    const [accepted] = await once(entrance, "connection");
    egress.carry(accepted, hostname, port);
    return socket;
  }
  return { worker, egress, reports, setPolicy, dial };
}

export const routeTo = (port: number, ...destinations: string[]) => ({
  egressRoutes: destinations.map((destination) => `${destination}=127.0.0.1:${port}`),
});

/** All that arrives until the connection closes, however it does. */
export async function rest(socket: Socket) {
  let received = "";
  socket.on("error", () => undefined).on("data", (chunk) => (received += chunk.toString("latin1")));
  if (!socket.closed) await new Promise((resolve) => socket.resume().once("close", resolve));
  return received;
}
