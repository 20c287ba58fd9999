import { create } from "@bufbuild/protobuf";
import { ResourcesSchema } from "../../../gen/ateapi/common_pb.js";
import { type Sandbox, SandboxGoal, SandboxPhase, type SnapshotRef } from "../../../gen/berth/v1/agent_pb.js";
import { IN_USE } from "../../model/actor.js";
import { messageOf } from "../../model/text.js";
import { SandboxConnections } from "../access/sandbox-connections.js";
import { delay } from "../delay.js";
import type { RunningSandbox, SandboxDriver, Task } from "../driver.js";
import { SandboxEgress } from "../egress/sandbox-egress.js";
import type { WorkerEgress } from "../egress/worker-egress.js";
import { type AgentLog, errorText, progressSender, type Send, shorten } from "../messages.js";
import { Checkpointer } from "./checkpointer.js";
import { lastOutput, salvageOrDiscard } from "./salvage.js";
import { SandboxReporter } from "./sandbox-reporter.js";
import {
  failureReport,
  finalReport,
  nameOf,
  type Report,
  savedReport,
  withOrigin,
} from "./sandbox-reports.js";
import { tracedWork } from "./traced-work.js";

/** A stop is tried for as long as the agent runs, since the slot stays booked until one succeeds. */
const STOP_RETRY_MS = 2000;

/** What the runners of one agent share. */
export interface RunnerHost {
  readonly driver: SandboxDriver;
  readonly log: AgentLog;
  readonly send: Send;
  /** Undefined if the driver has no outbound network. */
  readonly egress?: WorkerEgress;
  /** Aborts when the agent ends, after which the driver is asked for nothing more. */
  readonly halted: AbortSignal;
  mayStart(): boolean;
  /** Says that nothing is left of a sandbox that was dismissed. */
  gone(runner: SandboxRunner): void;
}

/** Brings one sandbox to its goal, one driver call at a time, and reports how far it has come. */
export class SandboxRunner {
  readonly id: string;
  /** Undefined if the driver lets no callers in. */
  readonly connections: SandboxConnections | undefined;
  readonly #host: RunnerHost;
  readonly #checkpointer: Checkpointer;
  readonly #reporter: SandboxReporter;
  readonly #egress: SandboxEgress | undefined;
  /** The server's latest message about the sandbox. An adopted sandbox has none until the first stream. */
  #wanted: Sandbox | undefined;
  #dismissed = false;
  #running: RunningSandbox | undefined;
  /** How the run ended: FAILED or SAVED. */
  #outcome: Report | undefined;
  #failedSave: Report | undefined;
  /** The STOPPED report, which says what became of the files, and the server's message that it answers. */
  #stopped: { readonly report: Report; readonly answers?: Sandbox } = {
    report: { phase: SandboxPhase.STOPPED },
  };
  /** The last resize that the driver has answered. */
  #resized: { readonly resizeId: string; readonly error: string } | undefined;
  #call: { readonly sandbox: Sandbox; readonly abort: AbortController } | undefined;
  #busy = false;
  #usedLocalSnapshot = false;

  constructor(id: string, host: RunnerHost, adopted?: RunningSandbox) {
    this.id = id;
    this.#host = host;
    this.#checkpointer = new Checkpointer(host, () => this.advance());
    this.#reporter = new SandboxReporter(id, host);
    if (host.driver.connect) {
      this.connections = new SandboxConnections((idleMs) =>
        host.send(`idle ${id}`, { case: "idle", value: { sandboxId: id, idleMs } }),
      );
    }
    if (host.egress) {
      this.#egress = new SandboxEgress(host.egress, (refusals) =>
        host.send(`egress ${id}`, { case: "egress", value: { sandboxId: id, refusals } }),
      );
    }
    if (adopted) this.#track(adopted);
  }

  get wanted(): Sandbox | undefined {
    return this.#wanted;
  }

  get dismissed(): boolean {
    return this.#dismissed;
  }

  get usedLocalSnapshot(): boolean {
    return this.#usedLocalSnapshot;
  }

  /**
   * Whether it is reading or writing a local snapshot, or still has to. Once it has started, it no longer
   * needs `restore`.
   */
  uses(uuid: string): boolean {
    const restoring = this.#running || this.#outcome ? undefined : this.#wanted?.restore;
    return [restoring, this.#wanted?.save, this.#call?.sandbox.save].some(
      (each) => each?.local && each.uuid === uuid,
    );
  }

  want(sandbox: Sandbox): void {
    // A call on a running sandbox with the goal RUNNING can only be a resize. Abort it if the server now wants another.
    const call = this.#running ? this.#call?.sandbox : undefined;
    if (call?.goal === SandboxGoal.RUNNING && call.resizeId !== sandbox.resizeId) this.interrupt();
    this.#wanted = sandbox;
    this.#dismissed = false;
    this.connections?.reportIdleAfter(sandbox.idleReportMs);
    this.#egress?.setPolicy(sandbox.egress);
    if (this.#egress) this.#host.driver.useOutbound?.(this.id, this.#egress);
    if (sandbox.restore?.local || sandbox.save?.local) this.#usedLocalSnapshot = true;
    const salvaging = sandbox.salvage && this.#call?.sandbox.salvage;
    if (sandbox.goal === SandboxGoal.STOPPED && !salvaging) this.interrupt();
    // The server may have missed the last report. A runner that is not busy makes its next one at once.
    if (this.#busy) this.#reporter.repeatLast();
    else this.#reporter.forgetLast();
    this.advance();
  }

  /** The server no longer names the sandbox, so it is stopped without a report. */
  dismiss(): void {
    this.#dismissed = true;
    this.#egress?.setPolicy(undefined);
    this.interrupt();
    this.advance();
  }

  interrupt(): void {
    this.#call?.abort.abort();
  }

  advance(): void {
    if (this.#busy || this.#host.halted.aborted) return;
    this.#busy = true;
    const step = this.#step();
    if (!step) {
      this.#busy = false;
      return;
    }
    void step.then(() => {
      this.#busy = false;
      this.#call = undefined;
      this.advance();
    });
  }

  /** Begins the next driver call, or reports the sandbox's state if none is needed. What it returns never rejects. */
  #step(): Promise<void> | undefined {
    const sandbox = this.#wanted;
    const unwanted = this.#dismissed || sandbox?.goal === SandboxGoal.STOPPED;
    const runsOn = !unwanted && !this.#outcome && sandbox?.goal === SandboxGoal.RUNNING;
    // A checkpoint that is under way must end before the sandbox is saved or stopped.
    const checkpointEnded = runsOn ? undefined : this.#checkpointer.giveUp();
    if (checkpointEnded) return checkpointEnded;
    if (this.#outcome?.phase === SandboxPhase.FAILED && !unwanted) {
      if (!this.#outcome.output && this.#host.driver.output) return this.#addOutput(this.#outcome);
      this.#report(this.#outcome);
    }
    if (this.#running && (unwanted || this.#outcome)) return this.#stop(this.#running);

    if (this.#dismissed) this.#host.gone(this);
    else if (sandbox) return this.#towardsGoal(sandbox);
    return undefined;
  }

  #towardsGoal(sandbox: Sandbox): Promise<void> | undefined {
    if (this.#outcome && sandbox.goal !== SandboxGoal.STOPPED) {
      this.#report(finalReport(sandbox, this.#outcome));
      return undefined;
    }
    // A goal that a newer server has added matches no case, and is ignored.
    switch (sandbox.goal) {
      case SandboxGoal.RUNNING:
        return this.#towardsRunning(sandbox);
      case SandboxGoal.SAVED:
        return sandbox.save && this.#towardsSaved(sandbox, sandbox.save);
      case SandboxGoal.STOPPED:
        return this.#towardsStopped(sandbox);
      case SandboxGoal.UNSPECIFIED:
        return undefined;
    }
  }

  #towardsRunning(sandbox: Sandbox): Promise<void> | undefined {
    if (this.#running) {
      this.#report({ phase: SandboxPhase.READY, address: this.#running.address });
      this.#checkpointer.follow(this.#running, sandbox);
      return sandbox.resizeId ? this.#towardsResized(this.#running, sandbox) : undefined;
    }
    if (this.#host.mayStart()) return this.#start(sandbox);
    this.#progress("MakingRoom", "the agent is stopping sandboxes that no longer belong on the worker");
    return undefined;
  }

  #towardsResized(running: RunningSandbox, sandbox: Sandbox): Promise<void> | undefined {
    if (this.#resized?.resizeId !== sandbox.resizeId) return this.#resize(running, sandbox);
    this.#host.send(`resize ${this.id}`, { case: "resize", value: { ...this.#resized, sandboxId: this.id } });
    return undefined;
  }

  #towardsSaved(sandbox: Sandbox, snapshot: SnapshotRef): Promise<void> | undefined {
    if (!this.#running) return this.#findSaved(sandbox, snapshot);
    if (this.#failedSave?.snapshotUuid !== snapshot.uuid) {
      if (!sandbox.saveOnlyIfIdle || this.connections?.idle)
        return this.#save(this.#running, sandbox, snapshot);
      const declined = { reason: IN_USE, message: "it is no longer idle, so it runs on" };
      this.#failedSave = { ...declined, phase: SandboxPhase.SAVE_FAILED, snapshotUuid: snapshot.uuid };
    }
    this.#report(this.#failedSave);
    return undefined;
  }

  #towardsStopped(sandbox: Sandbox): Promise<void> | undefined {
    if (this.#host.driver.endedRuns && this.#stopped.answers !== sandbox)
      return this.#salvageOrDiscard(sandbox);
    this.#report({ ...this.#stopped.report });
    return undefined;
  }

  async #salvageOrDiscard(sandbox: Sandbox): Promise<void> {
    const { signal } = this.#task(sandbox);
    const report = await salvageOrDiscard(sandbox, this.#stopped.report, this.#host, signal);
    this.#stopped = { report, answers: sandbox };
  }

  async #addOutput(outcome: Report): Promise<void> {
    this.#outcome = { ...outcome, output: await lastOutput(this.#host.driver, this.id) };
  }

  async #start(sandbox: Sandbox): Promise<void> {
    try {
      const start = (): Promise<RunningSandbox> =>
        this.#host.driver.start(sandbox, this.#task(sandbox), this.#egress);
      this.#track(await tracedWork("start sandbox", sandbox, start));
    } catch (error) {
      this.#outcome = failureReport(SandboxPhase.FAILED, error, "StartFailed");
    }
  }

  async #save(running: RunningSandbox, sandbox: Sandbox, snapshot: SnapshotRef): Promise<void> {
    this.connections?.close();
    try {
      const asked = withOrigin(snapshot, sandbox, this.#host.driver);
      this.#outcome = savedReport(
        snapshot,
        await tracedWork("save sandbox", sandbox, () => running.save(asked, this.#task(sandbox))),
      );
    } catch (error) {
      const report = failureReport(SandboxPhase.SAVE_FAILED, error, "SaveFailed");
      this.#failedSave = { ...report, snapshotUuid: snapshot.uuid };
      this.connections?.open();
    }
  }

  async #resize(running: RunningSandbox, sandbox: Sandbox): Promise<void> {
    const { resizeId, resources = create(ResourcesSchema) } = sandbox;
    try {
      await running.resize(resources, { signal: this.#task(sandbox).signal });
      this.#resized = { resizeId, error: "" };
    } catch (error) {
      this.#resized = { resizeId, error: errorText(error) };
      this.#host.log.warn(`cannot resize ${nameOf(sandbox)}: ${this.#resized.error}`);
    }
  }

  async #findSaved(sandbox: Sandbox, snapshot: SnapshotRef): Promise<void> {
    try {
      const found = await this.#host.driver.snapshots.find(sandbox.actorUid, snapshot);
      if (!found) throw new Error("the agent was restarted before it had saved the actor");
      this.#outcome = savedReport(snapshot, found);
    } catch (error) {
      this.#outcome = failureReport(SandboxPhase.FAILED, error, "SandboxLost");
    }
  }

  async #stop(running: RunningSandbox): Promise<void> {
    this.#outcome ??= failureReport(SandboxPhase.FAILED, "the agent was told to stop the sandbox", "Stopped");
    this.connections?.close();
    try {
      await running.stop();
      this.#running = undefined;
    } catch (error) {
      const name = nameOf(this.#wanted ?? { id: this.id });
      this.#host.log.warn(`cannot stop ${name}, and will try again: ${messageOf(error)}`);
      if (this.#wanted?.goal === SandboxGoal.STOPPED) this.#progress("StopFailed", messageOf(error));
      await delay(STOP_RETRY_MS, this.#host.halted);
    }
  }

  #track(running: RunningSandbox): void {
    this.#running = running;
    this.connections?.open();
    running.watchConnections?.((count) => this.connections?.countDirect(count));
    const end = (why: unknown): void => {
      this.#outcome ??= failureReport(SandboxPhase.FAILED, why, "Ended");
      this.advance();
    };
    running.ended.then(end, end);
  }

  #task(sandbox: Sandbox): Task {
    const call = { sandbox, abort: new AbortController() };
    this.#call = call;
    return {
      signal: call.abort.signal,
      advanced: progressSender(this.#host.send, this.id),
      progress: (reason, message) => {
        if (this.#call === call && !call.abort.signal.aborted) this.#progress(reason, message);
      },
    };
  }

  #progress(reason: string, message: string): void {
    this.#report({
      phase: SandboxPhase.WORKING,
      goal: this.#wanted?.goal,
      reason,
      message: shorten(message),
    });
  }

  #report(report: Report): void {
    if (this.#wanted && !this.#dismissed) this.#reporter.report(this.#wanted, report);
  }
}
