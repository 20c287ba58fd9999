import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import {
  closeSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { WakeupProbeSchema } from "../../gen/ateapi/template_pb.js";
import { probeFailure } from "../../src/agent/drivers/probe.js";
import { Bundle } from "../../src/agent/drivers/oci/bundle.js";
import { Cgroup, type CgroupPlace, findCgroups } from "../../src/agent/drivers/oci/cgroup.js";
import { runTool, toolEnvironment } from "../../src/agent/host/run-tool.js";
import { tunnelProcess } from "../../src/agent/drivers/oci/oci-spec.js";
import { type Relay, startRelay } from "../../src/agent/drivers/oci/relay.js";
import type { OciRuntime } from "../../src/agent/drivers/oci/runtimes.js";
import { Tunnel } from "../../src/agent/drivers/oci/tunnel.js";
import { IMAGE_PROBE } from "../../test/sandboxes/image.js";
import { expectCount } from "./counter.js";

const PROBE = create(WakeupProbeSchema, IMAGE_PROBE);
const TASK = { signal: new AbortController().signal, progress: () => undefined };
const HOST = "127.0.0.1";

/** A copy of a sandbox's bundle, run with the runtime's own commands and none of the agent's waiting. */
export class BareBundle {
  readonly #runtime: OciRuntime;
  readonly #bundle: Bundle;
  readonly #cgroup: CgroupPlace;
  readonly #tunnel = new Tunnel(() =>
    spawn(this.#runtime.program, this.#args("exec", "--process", "tunnel.json"), {
      cwd: this.#bundle.directory,
      env: toolEnvironment(),
      stdio: ["pipe", "pipe", "ignore"],
    }),
  );
  #id = "";

  private constructor(runtime: OciRuntime, bundle: Bundle, cgroup: CgroupPlace) {
    this.#runtime = runtime;
    this.#bundle = bundle;
    this.#cgroup = cgroup;
  }

  /** Copies the bundle of a running sandbox to a new directory in `parent`. */
  static async copy(runtime: OciRuntime, source: string, parent: string): Promise<BareBundle> {
    const bundle = new Bundle(mkdtempSync(join(parent, "bare-")));
    const { directory } = bundle;
    const cgroup = (await findCgroups())(`berth-bare-${randomUUID()}`);
    bundle.writeRecord({ actorUid: "", cgroup, adoptable: false });
    const interactive = !!(await new Bundle(source).readRecord())?.guestBuild;
    const parts = ["rootfs", "upper", "volumes", "resolv.conf"]
      .map((name) => join(source, name))
      .filter((path) => existsSync(path));
    if (interactive) mkdirSync(join(directory, "tmp"));
    await runTool("cp", ["--archive", ...parts, directory]);

    const text = readFileSync(join(source, "config.json"), "utf8").replaceAll(source, directory);
    const spec = JSON.parse(text) as { linux: { cgroupsPath: string } };
    spec.linux.cgroupsPath = cgroup.path;
    const files = { "config.json": spec, "tunnel.json": tunnelProcess({ interactive }) };
    for (const [name, content] of Object.entries(files))
      writeFileSync(join(directory, name), JSON.stringify(content));
    return new BareBundle(runtime, bundle, cgroup);
  }

  /** Takes the checkpoint that `timeToReady` restores, of a counter that has reached 1. */
  async checkpoint(): Promise<void> {
    await this.#countAndHangUp(await this.#ready(["run"]), 1);
    mkdirSync(this.#bundle.memory);
    await this.#command("checkpoint", ...this.#runtime.checkpointFlags, "--image-path", this.#bundle.memory);
    await this.#clear();
  }

  /** Milliseconds from the runtime's first command until the probe has passed. */
  async timeToReady(restore: boolean): Promise<number> {
    const startMs = performance.now();
    const relay = await this.#ready(restore ? ["restore", "--image-path", this.#bundle.memory] : ["run"]);
    const elapsedMs = performance.now() - startMs;
    await this.#countAndHangUp(relay, restore ? 2 : 1);
    await this.#clear();
    return elapsedMs;
  }

  /** Milliseconds from the runtime's start until this command, in place of the workload, first writes. */
  async timeToOutput(args: string[]): Promise<number> {
    const cwd = this.#bundle.directory;
    const spec = JSON.parse(readFileSync(join(cwd, "config.json"), "utf8")) as { process: object };
    writeFileSync(join(cwd, "config.json"), JSON.stringify({ ...spec, process: { ...spec.process, args } }));
    this.#id = `bare-${randomUUID()}`;
    const startMs = performance.now();
    const child = spawn(this.#runtime.program, this.#args("run", "--bundle", cwd), {
      env: toolEnvironment(),
      stdio: ["ignore", "pipe", "inherit"],
    });
    let elapsedMs: number | undefined;
    child.stdout.once("data", () => (elapsedMs = performance.now() - startMs));
    const [status] = (await once(child, "close")) as [number | null];
    await this.#clear();
    if (status !== 0 || elapsedMs === undefined)
      throw new Error(`bare ${this.#runtime.program} did not run ${args.join(" ")}`);
    return elapsedMs;
  }

  async #countAndHangUp(relay: Relay, expected: number): Promise<void> {
    await expectCount({ host: HOST, port: relay.port }, expected);
    relay.close();
    await this.#tunnel.close();
  }

  get #output(): string {
    return join(this.#bundle.directory, "output");
  }

  async #ready(verb: string[]): Promise<Relay> {
    this.#id = `bare-${randomUUID()}`;
    await this.#command(...verb, "--detach", "--bundle", this.#bundle.directory);
    this.#tunnel.open();
    const relay = await startRelay(this.#tunnel, IMAGE_PROBE.httpGet.port, HOST);
    const fault = await probeFailure(PROBE, { host: HOST, port: relay.port }, TASK);
    if (fault) throw this.#failure(fault);
    return relay;
  }

  /** Not the runtime's `delete`, which waits for the host's init to reap, and can take seconds. */
  async #clear(): Promise<void> {
    await new Cgroup(this.#cgroup).remove();
    rmSync(join(this.#bundle.directory, "state"), { recursive: true, force: true });
  }

  async #command(...words: string[]): Promise<void> {
    const [status] = (await once(this.#spawn(...words), "exit")) as [number | null];
    if (status !== 0) throw this.#failure(`${words.join(" ")} failed`);
  }

  /** Its output goes to a file, since a detached sandbox would hold a pipe open. */
  #spawn(...words: string[]): ChildProcess {
    const cwd = this.#bundle.directory;
    const output = openSync(this.#output, "a");
    const child = spawn(this.#runtime.program, this.#args(...words), {
      cwd,
      env: toolEnvironment(),
      stdio: ["ignore", output, output],
    });
    closeSync(output);
    return child;
  }

  #args(...words: string[]): string[] {
    return ["--root", join(this.#bundle.directory, "state"), ...this.#runtime.flags, ...words, this.#id];
  }

  #failure(what: string): Error {
    return new Error(`bare ${this.#runtime.program}: ${what}\n${readFileSync(this.#output, "utf8")}`);
  }
}
