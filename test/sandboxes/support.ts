import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  type FSWatcher,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  realpathSync,
  watch,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect } from "vitest";
import { removeTree } from "../../src/agent/host/files.js";
import { Bundle } from "../../src/agent/drivers/oci/bundle.js";
import { Cgroup, findCgroups } from "../../src/agent/drivers/oci/cgroup.js";
import { killMonitor } from "../../src/agent/drivers/oci/container.js";
import { ActorState } from "../../src/index.js";
import { ROOT } from "../agent/support.js";
import { type Berth, test as base } from "../support/berth.js";
import { ref } from "../support/driver.js";
import { buildTestImage, IMAGE_PROBE } from "./image.js";

export const CLASSES = ["gvisor", "runc"];

/** Real agents, each a process of its own, with the test image as `oci:counter`. */
class Host {
  // The comma and the space would break a mount's options or a command line that was put together as text.
  readonly directory = realpathSync(mkdtempSync(join(tmpdir(), "berth sandboxes,")));
  readonly images = this.path("images");
  readonly digest: string;
  readonly #workers = new Set<string>();
  readonly #sandboxIds = new Set<string>();
  readonly #watchers: FSWatcher[] = [];
  readonly #kills: (() => Promise<unknown>)[] = [];

  constructor(readonly berth: Berth) {
    mkdirSync(this.images);
    this.digest = this.buildImage("counter");
  }

  buildImage(layout: string, options?: Parameters<typeof buildTestImage>[1]) {
    return buildTestImage(join(this.images, layout), options);
  }

  path(...parts: string[]) {
    return join(this.directory, ...parts);
  }

  list(...parts: string[]) {
    return readdirSync(this.path(...parts)).sort();
  }

  spawn(program: string, args: string[], env: Record<string, string> = {}) {
    const child = spawn(program, args, { env: { PATH: process.env.PATH, ...env } });
    let output = "";
    for (const stream of [child.stdout, child.stderr]) stream.on("data", (text) => (output += text));
    const exited = once(child, "close").then(([code]) => code);
    const kill = (signal: NodeJS.Signals) => (child.kill(signal), exited);
    this.#kills.push(() => kill("SIGTERM"));
    return { exited, kill, output: () => output, stdin: child.stdin };
  }

  /** The exit code and the output of a command. */
  async run(line: string) {
    const { exited, output } = this.cli(line.split(" "));
    return `${await exited} ${output()}`;
  }

  /** The exit code and the output of a script, run with `berth exec`. */
  async exec(name: string, script: string, env: Record<string, string> = {}) {
    const { exited, output } = this.cli(["exec", name, "--", "sh", "-c", script], env);
    return `${await exited} ${output()}`.trim();
  }

  /** As `cli`, on a terminal. */
  onTerminal(line: string) {
    const env = {
      BERTH_SERVER: this.berth.grpcAddress,
      NODE: process.execPath,
      MAIN: join(ROOT, "dist/src/cli/main.js"),
    };
    const command = `tty; stty rows 30 cols 100; exec "$NODE" "$MAIN" ${line}`;
    const script = this.spawn("script", ["-qec", command, "/dev/null"], env);
    const device = () => /^\S+/.exec(script.output())![0];
    return {
      ...script,
      type: (keys: string) => script.stdin.write(keys),
      setColumns: (columns: number) => execFileSync("stty", ["-F", device(), "cols", String(columns)]),
    };
  }

  /** How many sandboxes the agents have made, leaving out their trials. */
  get sandboxCount() {
    return this.#sandboxIds.size;
  }

  /** `root` is the checkout whose build is run. */
  cli(args: string[], env: Record<string, string> = {}, root = ROOT) {
    const main = join(root, "dist/src/cli/main.js");
    return this.spawn(process.execPath, [main, ...args], { BERTH_SERVER: this.berth.grpcAddress, ...env });
  }

  spawnAgent(worker: string, driver: string, env: Record<string, string> = {}, root = ROOT) {
    this.#workers.add(worker);
    const store = env.BERTH_SNAPSHOT_STORE ? [] : ["--snapshot-dir", this.path("snapshots")];
    const directories = ["--data-dir", this.path(worker), ...store];
    const args = ["agent", "--create", "--name", worker, "--driver", driver, ...directories];
    return this.cli(args, { ...(driver !== "process" && { BERTH_IMAGE_DIR: this.images }), ...env }, root);
  }

  /** For an agent that is not started here, whose data directory is `path(directory)`. */
  removeSandboxesOf(directory: string) {
    this.#workers.add(directory);
  }

  async agent(worker: string, driver: string, env: Record<string, string> = {}, root = ROOT) {
    const agent = this.spawnAgent(worker, driver, env, root);
    await expect.poll(agent.output).toMatch(/registered|error/);
    expect(agent.output()).toContain("registered");
    this.#watchers.push(watch(this.path(worker, "sandboxes"), (_, id) => id && this.#sandboxIds.add(id)));
    return agent;
  }

  /** Creates an actor and a template of the same name, with a durable directory at a path that the image lacks. */
  async actor(name: string, sandboxClass: string, container: object = {}, template: object = {}) {
    const volumeMounts = [{ name: "data", mountPath: "/var/data" }];
    await this.berth.runnableTemplate(name, {
      sandboxConfig: { sandboxClass },
      containers: [
        { name: "app", image: "oci:counter", wakeupProbe: IMAGE_PROBE, volumeMounts, ...container },
      ],
      volumes: [{ name: "data", durableDir: {} }],
      ...template,
    });
    await this.berth.actor(name, { template: name });
  }

  async running(...args: Parameters<Host["actor"]>) {
    await this.actor(...args);
    return this.berth.resume(args[0]);
  }

  async address(name: string) {
    return (await this.berth.getActor(name)).status!.workerAssignment!.address;
  }

  async count(name: string) {
    return Number(await (await fetch(`http://${await this.address(name)}/cgi-bin/count`)).text());
  }

  /** What a script prints inside the actor's sandbox. */
  async inside(name: string, body: string) {
    const response = await fetch(`http://${await this.address(name)}/cgi-bin/run`, { method: "POST", body });
    return (await response.text()).trim();
  }

  async crashOf(name: string) {
    await expect
      .poll(async () => ActorState[(await this.berth.getActor(name)).status!.state])
      .toBe("CRASHED");
    const { conditions, crash } = (await this.berth.getActor(name)).status!;
    return `${conditions.find(({ type }) => type === "Ready")!.reason}: ${crash!.message}`;
  }

  async failedStart(...args: Parameters<Host["actor"]>) {
    await this.actor(...args);
    await this.berth.control.resumeActor({ actor: ref(args[0]), noWait: true });
    return this.crashOf(args[0]);
  }

  /** The directory and the record of a worker's only sandbox. */
  async sandboxOn(worker: string) {
    const ids = this.list(worker, "sandboxes");
    expect(ids).toHaveLength(1);
    const bundle = new Bundle(this.path(worker, "sandboxes", ids[0]!));
    return { directory: bundle.directory, ...(await bundle.readRecord())! };
  }

  /** Every directory, mount, cgroup and process of any sandbox that these agents have had. */
  async leftovers() {
    const placeOf = await findCgroups();
    const ids = [...this.#sandboxIds];
    const mentions = (text: string) => ids.some((id) => text.includes(id));
    return [
      ...this.#bundles(),
      ...readFileSync("/proc/self/mountinfo", "utf8").split("\n").filter(mentions),
      ...ids.flatMap((id) => placeOf(`berth-${id}`).all).filter((path) => existsSync(path)),
      ...ofEveryProcess((pid) => readFileSync(`/proc/${pid}/cmdline`, "utf8")).filter(mentions),
    ];
  }

  async expectNothingLeft() {
    expect(this.#sandboxIds.size).toBeGreaterThan(0);
    await expect.poll(() => this.leftovers()).toEqual([]);
  }

  /** Sandboxes outlive their agents, so those that a test left running are removed here. */
  async close() {
    await Promise.all(this.#kills.map((kill) => kill()));
    for (const watcher of this.#watchers) watcher.close();
    for (const bundle of this.#bundles().map((path) => new Bundle(path))) {
      const record = await bundle.readRecord();
      killMonitor(record?.monitor);
      if (record) await new Cgroup(record.cgroup).remove();
      await bundle.remove();
    }
    await removeTree(this.directory);
    await expect.poll(() => this.leftovers()).toEqual([]);
  }

  #bundles() {
    return [...this.#workers]
      .map((worker) => this.path(worker, "sandboxes"))
      .filter((path) => existsSync(path))
      .flatMap((path) => readdirSync(path).map((id) => join(path, id)));
  }
}

/** A PATH on which runsc is the real one, but for what `clause` of a shell's `case` catches. */
export function pathWithRunsc(directory: string, clause: string) {
  mkdirSync(directory);
  const script = `#!/bin/sh\nPATH=\${PATH#*:}\ncase "$*" in ${clause} ;; esac\nexec runsc "$@"\n`;
  writeFileSync(join(directory, "runsc"), script, { mode: 0o755 });
  return { PATH: `${directory}:${process.env.PATH}` };
}

/** Leaves out the processes that end meanwhile. */
export function ofEveryProcess(read: (pid: string) => string) {
  return readdirSync("/proc").flatMap((pid) => {
    try {
      return /^\d+$/.test(pid) ? read(pid) : [];
    } catch {
      return [];
    }
  });
}

export const test = base.extend<{ host: Host }>({
  host: async ({ berth }, use) => {
    const host = new Host(berth);
    await use(host);
    await host.close();
  },
});
