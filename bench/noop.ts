import { Control } from "../gen/ateapi/service_pb.js";
import type { Contender } from "./case.js";
import { actorFrame } from "./names.js";
import { startNoop } from "./servers.js";

/** Resume and suspend requests, in turn, to a server that does nothing with them. */
export async function noop(): Promise<Contender> {
  const server = await startNoop();
  const request = actorFrame(0);
  let calls = 0;

  async function call(): Promise<void> {
    const { actor } = await (calls++ % 2 === 0
      ? server.connection.send(Control.method.resumeActor, request)
      : server.connection.send(Control.method.suspendActor, request));
    if (actor) throw new Error("the no-op server answered with an actor");
  }
  return { label: "no-op server", server, call };
}
