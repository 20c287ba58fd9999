import { execFileSync, spawnSync } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { encodeManifest, type Manifest } from "../../../src/agent/snapshots/manifest.js";
import { DirectoryStorage } from "../../../src/agent/snapshots/storage/directory.js";
import { SnapshotStore } from "../../../src/agent/snapshots/store.js";
import { create, SnapshotFidelity, SnapshotRefSchema } from "../../../src/index.js";
import { scratch } from "../scratch.js";

export const { signal } = new AbortController();
export const { MEMORY, VOLUMES } = SnapshotFidelity;
export const isRoot = process.getuid?.() === 0;
export const canMount = isRoot && spawnSync("unshare", ["--mount", "true"]).status === 0;
export const hasXattrTools = spawnSync("getfattr", ["--version"]).status === 0;
export const DAMAGED = { reason: "SnapshotDamaged", workerFault: false };

/** Written by the store of Berth 0.1.0: `data/count` and a link to it as volumes, and one file as memory. */
export const RELEASED = join(import.meta.dirname, "../../fixtures/released-snapshot");
export const released = create(SnapshotRefSchema, {
  uuid: "0b5e7c1a-3d52-4f0e-9a41-6c2f8d7e1b90",
  generation: 1,
});

export async function openStore(durable: string, local: string) {
  return SnapshotStore.open(await DirectoryStorage.open(durable), { local, trees: local });
}

export function writeManifest(directory: string, manifest: Manifest) {
  fs.writeFileSync(join(directory, "manifest"), encodeManifest(manifest));
}

/** A store in a directory, a tree `from` to save, and a directory `outside` that no restore may touch. */
export async function setUp() {
  const root = scratch();
  const at = (path: string) => join(root, path);
  for (const name of ["local", "from", "outside"]) fs.mkdirSync(at(name));
  fs.writeFileSync(at("outside/secret"), "secret");
  const store = await openStore(at("store"), at("local"));
  const snapshot = create(SnapshotRefSchema, { uuid: randomUUID(), generation: 1 });
  const content = { fidelity: VOLUMES, parts: { volumes: at("from") } };
  const shell = (directory: string, script: string) =>
    execFileSync("bash", ["-ec", script], { cwd: at(directory), encoding: "latin1" });
  const save = async (ref = snapshot) =>
    fileURLToPath((await store.save("actor", ref, content, { signal })).uri);
  return {
    at,
    store,
    snapshot,
    content,
    shell,
    save,
    restore: (ref = snapshot) => store.restore("actor", ref, { volumes: at("to") }, { signal }),
    /** All that `stat` says of each file in a tree, and a checksum of the small ones. */
    list: (directory: string) =>
      shell(
        directory,
        `find . ! -type s -printf '%p %y %m %U:%G %n %T@ %l\\n' -type f -size -2000k -exec cksum {} \\; | sort`,
      ),
    /** Saves a snapshot whose stream is `stream`, under a checksum that is right. */
    plant: async (stream: Buffer) => {
      const directory = await save();
      fs.writeFileSync(join(directory, "volumes.tar.br"), stream);
      const volumes = { sha256: createHash("sha256").update(stream).digest("hex"), bytes: stream.length };
      writeManifest(directory, { ...snapshot, fidelity: VOLUMES, format: 2, parts: { volumes } });
    },
    plantReleased: (path = `store/actor/1-${released.uuid}`) => {
      fs.cpSync(RELEASED, at(path), { recursive: true });
      return at(path);
    },
    /** Runs `work` on the built store in a new process, after `prelude`. Gives the class and message of its error. */
    inOwnProcess: (work: string, prelude = "") => {
      const script = `
        const { SnapshotStore } = await import("${new URL("../../../dist/src/agent/snapshots/store.js", import.meta.url).href}");
        const { removeTree } = await import("${new URL("../../../dist/src/agent/host/files.js", import.meta.url).href}");
        const { DirectoryStorage } = await import("${new URL("../../../dist/src/agent/snapshots/storage/directory.js", import.meta.url).href}");
        const [ref, content] = ${JSON.stringify([snapshot, content])}, { signal } = new AbortController();
        const store = await SnapshotStore.open(await DirectoryStorage.open("store"), { local: "local" });
        const save = () => store.save("actor", ref, content, { signal });
        const restore = (volumes) => store.restore("actor", ref, { volumes }, { signal });
        try { ${work} } catch (error) { console.log(error.reason ?? "Error", error.message) }`;
      const node = [process.execPath, "--input-type=module", "--eval", script];
      const [program, ...args] = prelude
        ? ["unshare", "--mount", "sh", "-ec", `${prelude}; exec "$@"`, "sh", ...node]
        : node;
      return execFileSync(program, args, { cwd: root, encoding: "utf8" }).trim();
    },
  };
}
