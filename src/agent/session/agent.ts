import { randomUUID } from "node:crypto";
import type { MessageInitShape } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import type { WorkerResourcesSchema } from "../../../gen/ateapi/worker_pb.js";
import type { Welcome } from "../../../gen/berth/v1/agent_pb.js";
import type { BerthClient } from "../../client/client.js";
import { reasonOf } from "../../client/errors.js";
import { handshakeFault } from "../../client/handshake.js";
import { ACCESS, EGRESS, MEASURE, SALVAGE } from "../../model/features.js";
import { AccessPort } from "../access/access-port.js";
import { AccessListener, type AccessOptions } from "../access/listener.js";
import { delay } from "../delay.js";
import type { SandboxDriver } from "../driver.js";
import type { EgressOptions } from "../egress/options.js";
import { WorkerEgress } from "../egress/worker-egress.js";
import type { AgentLog } from "../messages.js";
import { Reconciler } from "../reconcile/reconciler.js";
import { LowDisk, type LowDiskOptions } from "../usage/low-disk.js";
import { RegistrationCheck } from "./registration.js";
import { ServerSilent, ServerStream } from "./server-stream.js";

const BACKOFF_FIRST_MS = 200;
/** Lowered to the heartbeat interval once that is known, so that a grace period holds several attempts. */
const BACKOFF_MS_MAX = 3000;
/** Refusals that no retry would change. */
const FINAL_REASONS = new Set(["SANDBOX_CLASS_MISMATCH", "AGENT_REPLACED", "WORKER_HOSTS_ACTORS"]);
/** The codes of a connection that the other side has closed with no answer. */
const HUNG_UP = new Set([Code.Canceled, Code.Aborted, Code.Internal]);
const NO_LOG: AgentLog = { info: () => undefined, warn: () => undefined };

/** The part of a `BerthClient` that an agent uses. It calls `close` to be rid of a silent connection. */
export interface AgentClient extends Pick<BerthClient, "agent" | "close"> {
  readonly control: Pick<BerthClient["control"], "createWorker">;
  readonly workerService: Pick<BerthClient["workerService"], "registerWorker">;
}

export interface AgentOptions extends AccessOptions, LowDiskOptions, EgressOptions {
  readonly client: AgentClient;
  /** The worker's name. */
  readonly worker: string;
  readonly driver: SandboxDriver;
  readonly capacity: MessageInitShape<typeof WorkerResourcesSchema>;
  /** Creates the worker if it is absent at start-up. One that is deleted later is waited for. */
  readonly create?: boolean;
  readonly log?: AgentLog;
  /** Ends the agent, within a second. */
  readonly signal: AbortSignal;
  /** For the jitter: `Math.random` by default. */
  readonly random?: () => number;
}

/**
 * Runs a worker's agent until `signal` aborts. It rejects only with the error of `driver.recover` or of opening
 * its port, or with a refusal that no retry would change, such as SANDBOX_CLASS_MISMATCH or AGENT_REPLACED (see `reasonOf`).
 * In each case the sandboxes that run are left running: what becomes of them is for the driver's owner to say.
 */
export async function runAgent(options: AgentOptions): Promise<void> {
  const log = options.log ?? NO_LOG;
  const { driver } = options;
  if (driver.warning) log.warn(driver.warning.message);
  const egress = driver.useOutbound && new WorkerEgress(options);
  const reconciler = new Reconciler(driver, log, await driver.recover(), egress);
  let port: AccessPort | undefined;
  try {
    if (driver.connect) {
      port = new AccessPort(await AccessListener.open(options), driver, (id) => reconciler.connectionsOf(id));
      log.info(`callers reach the sandboxes through ${port.listener.address}`);
    }
    await new Agent(options, log, reconciler, { port, egress }).run();
  } finally {
    port?.listener.close();
    reconciler.halt();
  }
}

function newIdentity(): { processId: string; workerUid: string; incarnation: bigint; attempt: bigint } {
  return { processId: randomUUID(), workerUid: "", incarnation: 0n, attempt: 0n };
}

/** Keeps a stream to the server open. */
class Agent {
  readonly #options: AgentOptions;
  readonly #log: AgentLog;
  readonly #reconciler: Reconciler;
  readonly #port: AccessPort | undefined;
  readonly #egress: WorkerEgress | undefined;
  readonly #lowDisk: LowDisk;
  #identity = newIdentity();
  #ledgerId: string;
  #mayCreate: boolean;
  /** Whether the last attempt reached the right ledger, and found no worker in it. */
  #workerAbsent = false;
  #nameTaken = false;
  #registered = false;
  #backoffMs = BACKOFF_FIRST_MS;
  #backoffMsMax = BACKOFF_MS_MAX;
  #lastWarning = "";

  constructor(
    options: AgentOptions,
    log: AgentLog,
    reconciler: Reconciler,
    { port, egress }: { port?: AccessPort; egress?: WorkerEgress },
  ) {
    this.#port = port;
    this.#egress = egress;
    this.#options = options;
    this.#log = log;
    this.#reconciler = reconciler;
    this.#lowDisk = new LowDisk(options, log);
    this.#ledgerId = options.driver.ledger?.id ?? "";
    this.#mayCreate = options.create ?? false;
  }

  async run(): Promise<void> {
    const { signal, random = Math.random } = this.#options;
    await this.#lowDisk.start();
    try {
      while (!signal.aborted) {
        await this.#attempt();
        const ceilingMs = Math.min(this.#backoffMs, this.#backoffMsMax);
        this.#backoffMs = ceilingMs * 2;
        await delay(Math.ceil((ceilingMs * (1 + random())) / 2), signal);
      }
    } finally {
      this.#lowDisk.close();
    }
  }

  async #attempt(): Promise<void> {
    const { signal } = this.#options;
    const stream = new ServerStream();
    const leave = (): void => {
      this.#reconciler.halt();
      stream.leave();
    };
    signal.addEventListener("abort", leave);
    this.#runStream(stream).catch((error: unknown) => stream.end(error));
    const why = await stream.ended;
    signal.removeEventListener("abort", leave);
    this.#reconciler.disconnect();
    if (!signal.aborted) this.#handleStreamEnd(why);
  }

  async #runStream(stream: ServerStream): Promise<never> {
    const { client, worker, driver } = this.#options;
    const { signal } = stream;
    // Create the worker only after an attach has found it absent, so that a wrong credential or ledger creates nothing.
    if (this.#mayCreate && this.#workerAbsent) await this.#createWorker(signal);
    signal.throwIfAborted();

    this.#identity.attempt++;
    const { sandboxIds } = this.#reconciler;
    const { sandboxClass } = driver.runtime;
    const hello = {
      ...this.#identity,
      worker,
      ledgerId: this.#ledgerId,
      sandboxClass,
      snapshotStore: driver.snapshots.store,
      sandboxIds,
      features: [
        ...(driver.features ?? []),
        ...(driver.endedRuns ? [SALVAGE] : []),
        ...(driver.measure ? [MEASURE] : []),
        ...(this.#port ? [ACCESS] : []),
        ...(this.#egress ? [EGRESS] : []),
      ],
      accessAddress: this.#port?.listener.address,
      certificateSha256: this.#port?.listener.certificateSha256,
      warning: driver.warning,
    };
    stream.send("hello", { case: "hello", value: hello });
    const check = new RegistrationCheck(this.#log);
    for await (const { message } of client.agent.attach(stream.requests(), { signal })) {
      signal.throwIfAborted();
      stream.heard();
      if (message.case === "welcome") await this.#welcome(stream, message.value);
      else if (message.case === "registered") check.changed(message.value);
      else this.#reconciler.receive(message);
      if (message.case === "synced") this.#reportLowDiskOn(stream);
      // Register only after attaching. Otherwise a resume could find a worker with no agent,
      // and report RUNNING for a sandbox that nobody started.
      if (message.case === "welcome" || (message.case === "heartbeat" && check.isDue()))
        this.#register(check, signal).catch((error: unknown) => stream.end(error));
    }
    throw new Error("the server closed the stream");
  }

  /** The server forgets at each attach that the worker is low, and would place actors until the next heartbeat. */
  #reportLowDiskOn(stream: ServerStream): void {
    this.#lowDisk.onChange = () => stream.sendHeartbeat();
    if (this.#lowDisk.message) stream.sendHeartbeat();
  }

  async #createWorker(signal: AbortSignal): Promise<void> {
    const { client, worker: name } = this.#options;
    try {
      await client.control.createWorker({ worker: { metadata: { name } } }, { signal });
      this.#log.info(`created worker ${name}`);
    } catch (error) {
      if (reasonOf(error) !== "ALREADY_EXISTS") throw error;
      this.#nameTaken = true;
    }
    this.#mayCreate = false;
  }

  async #welcome(
    stream: ServerStream,
    { workerUid, incarnation, ledgerId, heartbeatIntervalMs, grantKey, authoritySeed }: Welcome,
  ): Promise<void> {
    if (this.#port) this.#port.grantKey = grantKey;
    this.#egress?.useSeed(authoritySeed);
    this.#identity = { ...this.#identity, workerUid, incarnation };
    this.#mayCreate = this.#nameTaken = false;
    if (ledgerId && !this.#ledgerId) {
      await this.#options.driver.ledger?.save(ledgerId);
      this.#ledgerId = ledgerId;
      stream.signal.throwIfAborted();
    }
    this.#backoffMsMax = Math.min(BACKOFF_MS_MAX, heartbeatIntervalMs);
    stream.startHeartbeats(heartbeatIntervalMs, () => ({
      sandboxIds: this.#reconciler.sandboxIds,
      lowDisk: this.#lowDisk.message,
      egress: this.#egress?.traffic.take(),
    }));
    this.#reconciler.connect(stream.send);
  }

  async #register(check: RegistrationCheck, signal: AbortSignal): Promise<void> {
    const { client, worker: name, driver, capacity } = this.#options;
    const { runtime: defaultRuntime, restorableRuntimes } = driver;
    const report = { worker: { name }, capacity, defaultRuntime, restorableRuntimes };
    check.registered((await client.workerService.registerWorker(report, { signal })).worker);
    this.#registered = true;
    this.#backoffMs = BACKOFF_FIRST_MS;
    this.#lastWarning = "";
    this.#log.info(
      `worker ${name} is attached, and registered with class ${defaultRuntime.sandboxClass ?? ""}`,
    );
  }

  #handleStreamEnd(why: unknown): void {
    const { client, worker, driver } = this.#options;
    const reason = reasonOf(why) ?? "";
    const error = ConnectError.from(why);
    const message = error.rawMessage || error.message;
    const misconfigured = !this.#registered && error.code === Code.InvalidArgument;
    if (FINAL_REASONS.has(reason) || misconfigured) throw why;
    // Close a silent connection. The next call would reuse it, and the kernel may take many minutes to notice
    // that it is dead.
    if (why instanceof ServerSilent) client.close();
    this.#workerAbsent = reason === "NOT_FOUND";
    if (this.#workerAbsent) {
      this.#reconciler.dismissAll();
      this.#identity = newIdentity();
      if (this.#nameTaken)
        this.#warnOnce(
          `worker ${worker} exists for another node; choose another name, or create it again with this node's --node`,
        );
      else if (!this.#mayCreate) this.#warnOnce(`waiting for worker ${worker} to be created`);
    } else if (reason === "LEDGER_MISMATCH") {
      const removal = driver.ledger ? `, remove ${driver.ledger.location}` : "";
      this.#warnOnce(
        `${message}. Keeping every actor and file, and trying again. To start afresh, and lose the running and paused actors, stop this agent${removal} and start it again`,
      );
    } else if (reason === "UNAUTHENTICATED" || reason === "PERMISSION_DENIED") {
      this.#warnOnce(`refused by the server; keeping the actors, and trying again: ${message}`);
    } else {
      // A server that speaks TLS simply hangs up on a client that does not.
      const hint =
        !this.#registered && !reason && HUNG_UP.has(error.code) ? "; if it speaks TLS, give --ca" : "";
      this.#warnOnce(`no stream to the server, and trying again: ${handshakeFault(error) ?? message + hint}`);
    }
  }

  #warnOnce(message: string): void {
    if (message !== this.#lastWarning) this.#log.warn(message);
    this.#lastWarning = message;
  }
}
