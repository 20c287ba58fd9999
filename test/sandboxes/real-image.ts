import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buildTestImage } from "./image.js";

export const PYTHON = "/usr/bin/python3";

const run = (program: string, ...args: string[]) => execFileSync(program, args, { encoding: "utf8" }).trim();

/** Makes the layout `node` or `python`: the busybox image, with this host's interpreter and a server in it. */
export function buildRealImage(images: string, language: "node" | "python") {
  const tree = mkdtempSync(join(tmpdir(), "berth-image-"));
  const copy = (from: string, to = from, filter?: (path: string) => boolean) =>
    // Python uses its compiled modules only if their sources have the times that they had.
    cpSync(realpathSync(from), join(tree, to), {
      recursive: true,
      dereference: true,
      preserveTimestamps: true,
      filter,
    });
  const interpreter = language === "node" ? process.execPath : PYTHON;
  const programs = [interpreter];
  try {
    copy(join(import.meta.dirname, "servers"), "srv");
    copy(interpreter, language === "node" ? "bin/node" : PYTHON);
    if (language === "python") {
      const library = run(PYTHON, "-c", "import os; print(os.path.dirname(os.__file__))");
      copy(library, library, (path) => !/\/(test|config-[^/]*|sitecustomize.py)$/.test(path));
      const modules = join(library, "lib-dynload");
      programs.push(
        ...readdirSync(modules)
          .filter((name) => name.startsWith("_ssl"))
          .map((name) => join(modules, name)),
      );
    }
    for (const path of new Set(run("ldd", ...programs).match(/\/\S+(?= \()/g))) copy(path);
    buildTestImage(join(images, language));
    run("chmod", "755", tree);
    run("umoci", "insert", "--image", `${join(images, language)}:latest`, tree, "/");
  } finally {
    rmSync(tree, { recursive: true });
  }
}
