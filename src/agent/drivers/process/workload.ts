import { type ChildProcessByStdio, spawn } from "node:child_process";
import { once } from "node:events";
import type { Readable } from "node:stream";
import { getSystemErrorMap } from "node:util";
import { messageOf } from "../../../model/text.js";
import { delay } from "../../delay.js";
import { SandboxFailure } from "../../driver.js";
import { codeOf } from "../../host/files.js";
import { OutputFollowers } from "../../host/output-followers.js";
import { OutputTail } from "../../host/output-tail.js";
import type { ProcessFamily } from "./process-family.js";

/** The last output is still in the pipes when a process ends, and its children may keep them open. */
const OUTPUT_DRAIN_MS = 200;
/** A spawn that fails with one of these is the worker's fault, not the template's. */
const HOST_EXHAUSTED = new Set(["EAGAIN", "EMFILE", "ENFILE", "ENOMEM", "ENOSPC", "EROFS", "EIO"]);

type Child = ChildProcessByStdio<null, Readable, Readable>;

interface Command {
  /** The program as the template has it, for messages. */
  readonly name: string;
  readonly program: string;
  readonly args: readonly string[];
  readonly env: Record<string, string>;
}

/** A sandbox's first process, and its output. */
export class Workload {
  readonly output = new OutputTail();
  readonly #followers = new OutputFollowers();
  readonly #family: ProcessFamily;
  #child: Child | undefined;

  constructor(family: ProcessFamily) {
    this.#family = family;
  }

  /** `onExit` is told how the process ended, and what it wrote last. */
  async spawn({ name, program, args, env }: Command, onExit: (why: SandboxFailure) => void): Promise<void> {
    try {
      const child = this.#family.spawnLeader(() =>
        spawn(program, args, { env, detached: true, stdio: ["ignore", "pipe", "pipe"] }),
      );
      await once(child, "spawn");
      this.#watch(child, name, onExit);
    } catch (error) {
      throw spawnFailure(name, error);
    }
  }

  /** As `SandboxDriver.followOutput`. */
  followOutput(bytesMax: number): Readable | undefined {
    return this.#followers.add(this.output.last(bytesMax));
  }

  closeOutput(): void {
    this.#child?.stdout.destroy();
    this.#child?.stderr.destroy();
    this.#followers.end();
  }

  #watch(child: Child, name: string, onExit: (why: SandboxFailure) => void): void {
    this.#child = child;
    const drained = new AbortController();
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("error", () => undefined);
      stream.on("data", (chunk: Buffer) => {
        this.output.append(chunk);
        this.#followers.append(chunk);
      });
    }
    child.once("close", () => drained.abort());
    child.once("exit", (status, signal) => {
      this.#family.noteOrphans();
      const event = `${name} ${signal ? `was killed by ${signal}` : `exited with status ${status ?? 0}`}`;
      void delay(OUTPUT_DRAIN_MS, drained.signal).then(() =>
        onExit(new SandboxFailure("Exited", this.output.explain(event))),
      );
    });
  }
}

function spawnFailure(name: string, error: unknown): SandboxFailure {
  const code = codeOf(error);
  const cause = getSystemErrorMap().get((error as NodeJS.ErrnoException).errno ?? 0)?.[1] ?? messageOf(error);
  const reason = code === "ENOENT" ? "CommandNotFound" : "SpawnFailed";
  return new SandboxFailure(reason, `cannot run ${name}: ${cause}`, {
    workerFault: HOST_EXHAUSTED.has(code),
  });
}
