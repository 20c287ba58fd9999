import type { MessageInitShape } from "@bufbuild/protobuf";
import {
  type CheckpointReportSchema,
  type Sandbox,
  SandboxPhase,
  type SnapshotRef,
} from "../../../gen/berth/v1/agent_pb.js";
import type { RunningSandbox, SandboxDriver } from "../driver.js";
import { type AgentLog, progressSender, type Send } from "../messages.js";
import { failureReport, nameOf, savedReport, withOrigin } from "./sandbox-reports.js";

type Outcome = Omit<MessageInitShape<typeof CheckpointReportSchema>, "$typeName">;

interface CheckpointHost {
  readonly driver: SandboxDriver;
  readonly log: AgentLog;
  readonly send: Send;
  readonly halted: AbortSignal;
}

/** Takes one sandbox's checkpoints. It works beside the sandbox's runner, so that a long upload holds up no resize. */
export class Checkpointer {
  readonly #host: CheckpointHost;
  readonly #onEnd: () => void;
  #underWay:
    { readonly uuid: string; readonly abort: AbortController; readonly ended: Promise<void> } | undefined;
  #outcome: Outcome | undefined;

  constructor(host: CheckpointHost, onEnd: () => void) {
    this.#host = host;
    this.#onEnd = onEnd;
  }

  /** Begins or reports the checkpoint that the server's latest message asks for, and gives up any other. */
  follow(running: RunningSandbox, sandbox: Sandbox): void {
    const { id, checkpoint } = sandbox;
    if (this.#underWay) {
      if (this.#underWay.uuid !== checkpoint?.uuid) this.#underWay.abort.abort();
    } else if (checkpoint && this.#outcome?.snapshotUuid === checkpoint.uuid) {
      this.#host.send(`checkpoint ${id}`, { case: "checkpoint", value: { ...this.#outcome, sandboxId: id } });
    } else if (checkpoint) {
      const abort = new AbortController();
      const { signal } = abort;
      const halt = (): void => abort.abort();
      this.#host.halted.addEventListener("abort", halt);
      const ended = this.#take(running, sandbox, checkpoint, signal).then((outcome) => {
        this.#host.halted.removeEventListener("abort", halt);
        this.#underWay = undefined;
        if (!signal.aborted) this.#outcome = { ...outcome, snapshotUuid: checkpoint.uuid };
        this.#onEnd();
      });
      this.#underWay = { uuid: checkpoint.uuid, abort, ended };
    }
  }

  /** Undefined if none is under way. Otherwise it resolves once that one has ended. */
  giveUp(): Promise<void> | undefined {
    this.#underWay?.abort.abort();
    return this.#underWay?.ended;
  }

  async #take(
    running: RunningSandbox,
    sandbox: Sandbox,
    snapshot: SnapshotRef,
    signal: AbortSignal,
  ): Promise<Outcome> {
    const { driver, log, send } = this.#host;
    try {
      if (!running.checkpoint) throw new Error("its driver takes no checkpoints");
      // An earlier agent process may have ended between writing it and reporting it.
      const written =
        (await driver.snapshots.find(sandbox.actorUid, snapshot, signal)) ??
        (await running.checkpoint(withOrigin(snapshot, sandbox, driver), {
          signal,
          advanced: progressSender(send, sandbox.id),
        }));
      const { fidelity, snapshotUri, reason, message } = savedReport(snapshot, written);
      return { fidelity, snapshotUri, reason, message };
    } catch (error) {
      const { reason, message } = failureReport(SandboxPhase.SAVE_FAILED, error, "SaveFailed");
      if (!signal.aborted) log.warn(`cannot checkpoint ${nameOf(sandbox)}, which runs on: ${message ?? ""}`);
      return { reason, message };
    }
  }
}
