import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished } from "vitest";
import { Sandbox, SandboxFailure, SnapshotFidelity } from "../../src/index.js";
import { idleSandbox, startMemoryAgent } from "../agent/memory-agent.js";
import { scratch } from "../agent/scratch.js";
import { type Berth, test as base } from "../support/berth.js";

export const DIST = fileURLToPath(new URL("../../dist/src", import.meta.url));

/** The guest as a plain process, on a free port. */
export async function startGuest(cwd: string, { args = [], env = {}, main = `${DIST}/guest/main.js` } = {}) {
  const child = spawn(process.execPath, [main, ...args], {
    cwd,
    env: { PATH: process.env.PATH, BERTH_GUEST_PORT: "0", ...env },
    stdio: ["ignore", "pipe", "inherit"],
  });
  let output = "";
  child.stdout.on("data", (chunk) => (output += chunk));
  const exited = once(child, "close").then(([code]) => code);
  await once(child.stdout, "data");
  return { child, exited, port: parseInt(output), output: () => output };
}

/** A real agent, whose sandboxes all lead to one guest on this host. That guest keeps its state, as a snapshot would. */
class Worker {
  /** The connections that the agent has made to the guest. */
  readonly connections = new Set<Socket>();

  constructor(
    readonly berth: Berth,
    readonly directory: string,
    /** A test can point this at a guest of its own making. */
    public port: number,
  ) {}

  readonly driver = {
    features: ["guest"],
    async start({ template }) {
      if (template.containers[0].image === "oci:missing")
        throw new SandboxFailure("ImageInvalid", "no such image");
      return idleSandbox({ save: async () => ({ fidelity: SnapshotFidelity.MEMORY, uri: "memory:" }) });
    },
    connect: async () => {
      const socket = connect({ host: "127.0.0.1", port: this.port, allowHalfOpen: true, noDelay: true });
      await once(socket, "connect");
      this.connections.add(socket.on("close", () => this.connections.delete(socket)));
      return socket;
    },
  };

  breakConnections() {
    for (const socket of this.connections) socket.destroy(new Error("broken by the test"));
  }

  /** The real command line, in a process of its own. */
  cli(args: string[], stdin?: string | Buffer) {
    const child = spawn(process.execPath, [`${DIST}/cli/main.js`, ...args], {
      cwd: this.directory,
      env: { BERTH_SERVER: this.berth.grpcAddress },
    });
    onTestFinished(() => void child.kill("SIGKILL"));
    if (stdin !== undefined) child.stdin.end(stdin);
    let stdout = "";
    child.stdout.on("data", (chunk) => (stdout += chunk.toString("latin1")));
    const done = Promise.all([once(child, "close"), text(child.stderr)]).then(([[code], stderr]) => ({
      code,
      stdout,
      stderr,
    }));
    return { child, done, shows: (part: string) => expect.poll(() => stdout).toContain(part) };
  }
}

export const test = base.extend<{ worker: Worker; sandbox: Sandbox }>({
  async worker({ berth }, use) {
    const directory = scratch();
    const guest = await startGuest(directory);
    const worker = new Worker(berth, directory, guest.port);
    const agent = startMemoryAgent(berth.grpcAddress, worker.driver);
    await agent.registered();
    await berth.runnableTemplate("box", {
      containers: [{ name: "main", image: "oci:box" }],
      interactive: true,
    });
    await use(worker);
    await agent.stop();
    guest.child.kill();
    await guest.exited;
  },
  sandbox: async ({ worker }, use) =>
    use(await Sandbox.create(worker.berth.client, { template: "box", name: "a1", env: { WHO: "actor" } })),
});
