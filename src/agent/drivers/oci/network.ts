import { copyFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../../model/text.js";
import { type Outbound, SandboxFailure } from "../../driver.js";
import { NameTable } from "../../egress/name-table.js";
import { ignoring } from "../../host/files.js";
import { waitFor } from "../../host/run-tool.js";
import type { Bundle } from "./bundle.js";
import type { Container } from "./container.js";
import { RESOLVER_SETTINGS } from "./network-files.js";
import { GATE_PORT, OUTBOUND_PORT } from "./sandbox-tools.js";
import type { Tunnel } from "./tunnel.js";

const NAMES_FILE = "names";
/** Queries that wait for the redirect. Further ones are dropped, and their programs ask again. */
const WAITING_QUERIES_MAX = 256;

interface Parts {
  readonly bundle: Bundle;
  readonly container: Container;
  readonly tunnel: Tunnel;
  readonly interactive: () => boolean;
}

/**
 * Brings a sandbox's DNS queries and outbound connections to the agent. A sandbox with no rules is left as it is,
 * except that an interactive one has its queries answered, so that its user can see which names it was refused.
 */
export class SandboxNetwork {
  readonly #parts: Parts;
  #outbound: Outbound | undefined;
  #table: NameTable | undefined;
  #running = false;
  #listens = false;
  /** Gives the failure, if there is one. gVisor forgets the redirect at a checkpoint, so each run sets it again. */
  #redirected: Promise<string | undefined> | undefined;
  #waitingQueries = 0;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Call it again whenever the rules have changed. */
  use(outbound: Outbound): void {
    this.#outbound = outbound;
    this.#apply();
  }

  /** For a sandbox that runs, with its tunnel open. */
  open(): void {
    this.#running = true;
    this.#apply();
  }

  /** Resolves once programs can use the network. `gated` says that the workload is waiting to be told so. */
  async ready({ gated }: { gated: boolean }, signal: AbortSignal): Promise<void> {
    const fault = await this.#redirected;
    if (fault) throw new SandboxFailure("HostFailed", fault, { workerFault: true });
    if (this.#redirected) await waitFor("the sandbox's resolver", () => this.#listens, signal);
    if (!gated) return;
    const dial = (): Promise<unknown> =>
      this.#parts.tunnel.dial(GATE_PORT, signal).then(
        (channel) => channel.end().resume(),
        () => undefined,
      );
    await waitFor("the workload to wait for its network", dial, signal);
  }

  /** Waits for the process that sets the redirect, which a checkpoint must not meet. */
  async close(): Promise<void> {
    this.#running = this.#listens = false;
    await this.#redirected;
    this.#redirected = undefined;
  }

  /** The addresses of names go with a checkpoint, since its processes remember them. */
  saveNames(): void {
    this.#names.writeTo(join(this.#parts.bundle.memory, NAMES_FILE));
  }

  async restoreNames(): Promise<void> {
    const { memory, directory } = this.#parts.bundle;
    await copyFile(join(memory, NAMES_FILE), join(directory, NAMES_FILE)).catch(ignoring("ENOENT"));
  }

  get #names(): NameTable {
    return (this.#table ??= new NameTable(join(this.#parts.bundle.directory, NAMES_FILE)));
  }

  #apply(): void {
    const outbound = this.#outbound;
    if (!this.#running || !outbound) return;
    if (outbound.hasRules) this.#redirected ??= this.#redirect(outbound);
    if (!outbound.hasRules && !this.#parts.interactive()) return;
    this.#parts.tunnel.listen(OUTBOUND_PORT, {
      accept: (channel, address, port) =>
        outbound.carry(channel, this.#names.nameAt(address) ?? address, port),
      answer: (query) => this.#answer(outbound, query),
      started: (portsFree) => {
        this.#listens = true;
        if (!portsFree)
          outbound.failed(`the workload has UDP port 53 or TCP port ${OUTBOUND_PORT} of 127.0.0.1`);
      },
    });
  }

  async #redirect(outbound: Outbound): Promise<string | undefined> {
    const { bundle, container, interactive } = this.#parts;
    try {
      await writeFile(bundle.resolverFile, RESOLVER_SETTINGS);
      await container.redirect({ interactive: interactive() });
      return undefined;
    } catch (error) {
      const fault = `the sandbox cannot get an outbound network: ${messageOf(error)}`;
      outbound.failed(fault);
      return fault;
    }
  }

  /** An answer waits for the redirect. Without that, its address would lead back to the sandbox itself. */
  async #answer(outbound: Outbound, query: Buffer): Promise<Buffer | undefined> {
    if (this.#waitingQueries >= WAITING_QUERIES_MAX) return undefined;
    this.#waitingQueries++;
    const fault = await this.#redirected;
    this.#waitingQueries--;
    return fault ? undefined : outbound.answer(query, (name) => this.#names.addressOf(name));
  }
}
