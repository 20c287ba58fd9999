import { spawn } from "node:child_process";
import { once } from "node:events";
import { Agent, type IncomingMessage, request } from "node:http";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { SnapshotFidelity } from "../../gen/ateapi/common_pb.js";
import { Control } from "../../gen/ateapi/service_pb.js";
import type { OciRuntime } from "../../src/agent/drivers/oci/runtimes.js";
import { ACTOR_HEADER, PORT_HEADER } from "../../src/model/gateway-names.js";
import { present } from "../../src/model/refs.js";
import { IMAGE_PROBE } from "../../test/sandboxes/image.js";
import { ATESPACE } from "../names.js";
import { COUNTER_IMAGE } from "../sandbox/image.js";
import { type RealWorker, startWorker } from "../sandbox/worker.js";
import { BERTH_MAIN, berthNodeFlags, cleanEnvironment, type Server } from "../servers.js";
import { untilClear } from "../until.js";

const POLL_MS = 10;

interface Gateway {
  readonly pid: number;
  readonly address: string;
  readonly stop: () => Promise<void>;
}

interface Call {
  readonly port: number;
  readonly path: string;
  readonly headers?: Record<string, string>;
  /** Makes it a POST. */
  readonly body?: Iterable<Buffer>;
}

/** A real agent and a gateway beside a server, each in a process of its own. One of its actors runs at a time. */
export class Site {
  readonly #connections = new Agent({ keepAlive: true });

  private constructor(
    readonly server: Server,
    readonly runtime: OciRuntime,
    readonly worker: RealWorker,
    readonly gateway: Gateway,
  ) {}

  static async start(
    server: Server,
    runtime: OciRuntime,
    images: string,
    agentFlags: string[] = [],
  ): Promise<Site> {
    const worker = await startWorker(server.address, runtime.sandboxClass, images, agentFlags);
    return new Site(server, runtime, worker, await startGateway(server.address));
  }

  /** Creates an actor that runs the test image's counter, and a template of the same name. */
  async createActor(name: string, { interactive = true, keepsMemory = true } = {}): Promise<void> {
    const metadata = { atespace: ATESPACE, name };
    await this.server.connection.call(Control.method.createActorTemplate, {
      actorTemplate: {
        metadata,
        interactive,
        sandboxConfig: { sandboxClass: this.runtime.sandboxClass },
        snapshotConfig: {
          preferredFidelity: keepsMemory ? SnapshotFidelity.MEMORY : SnapshotFidelity.VOLUMES,
        },
        containers: [
          { name: "main", image: COUNTER_IMAGE, command: ["/bin/counter"], wakeupProbe: IMAGE_PROBE },
        ],
      },
    });
    await this.server.connection.call(Control.method.createActor, {
      actor: { metadata, actorTemplate: metadata },
    });
  }

  async resume(name: string): Promise<void> {
    await this.server.connection.call(Control.method.resumeActor, { actor: { atespace: ATESPACE, name } });
  }

  /** Waits for the agent's clean-up too, which would otherwise slow what is timed next. */
  async suspend(name: string): Promise<void> {
    await this.server.connection.call(Control.method.suspendActor, { actor: { atespace: ATESPACE, name } });
    await this.worker.untilEmpty();
  }

  /** A request through the gateway. Rejects unless it succeeds. */
  async call(actor: string, { port, path, headers, body }: Call): Promise<IncomingMessage> {
    const sent = request(`http://${this.gateway.address}${path}`, {
      method: body ? "POST" : "GET",
      headers: { ...headers, [ACTOR_HEADER]: `${ATESPACE}/${actor}`, [PORT_HEADER]: port },
      agent: this.#connections,
    });
    const answered = once(sent, "response") as Promise<[IncomingMessage]>;
    const [[response]] = await Promise.all([answered, pipeline(Readable.from(body ?? []), sent)]);
    const { statusCode = 0 } = response;
    if (statusCode >= 300) throw new Error(`${path} through the gateway got status ${statusCode}`);
    return response;
  }

  /** Leaves the server running. */
  async stop(): Promise<void> {
    this.#connections.destroy();
    await this.gateway.stop();
    await this.worker.stop();
  }
}

async function startGateway(server: string): Promise<Gateway> {
  const flags = ["--server", server, "--gateway-listen", "127.0.0.1:0"];
  const child = spawn(process.execPath, [...berthNodeFlags, BERTH_MAIN, "gateway", ...flags], {
    env: cleanEnvironment(),
    stdio: ["ignore", "ignore", "pipe"],
  });
  let said = "";
  child.stderr.on("data", (chunk: Buffer) => (said += chunk.toString()));
  const exited = once(child, "exit");
  process.on("exit", () => child.kill("SIGKILL"));
  async function stop(): Promise<void> {
    child.kill("SIGTERM");
    await exited;
    if (child.exitCode !== 0) throw new Error("the gateway did not stop cleanly");
  }
  const address = (): string | undefined => /"gateway":"([^"]+)"/.exec(said)?.[1];
  await untilClear(POLL_MS, () => {
    if (child.exitCode !== null) throw new Error(`the gateway ended: ${said}`);
    return address() ? undefined : `the gateway did not start listening: ${said}`;
  });
  return { pid: present(child.pid), address: present(address()), stop };
}
