import { execFileSync } from "node:child_process";
import { cpSync, mkdtempSync, readdirSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inject } from "vitest";
import type { TestProject } from "vitest/node";
import { buildTestImage } from "./image.js";

const PYTHON = "/usr/bin/python3";

/** For a template's container. */
export const NODE = { image: "oci:node", command: ["/bin/node", "/srv/server.mjs"] };
export const PYTHON_ASYNCIO = { image: "oci:python", command: [PYTHON, "/srv/server.py"] };

const run = (program: string, ...args: string[]) => execFileSync(program, args, { encoding: "utf8" }).trim();

declare module "vitest" {
  interface ProvidedContext {
    realImages: string;
  }
}

/** Vitest's global set-up: builds both images once for the whole run. */
export function setup(project: TestProject) {
  const images = mkdtempSync(join(tmpdir(), "berth-real-images-"));
  for (const language of ["node", "python"] as const) buildRealImage(images, language);
  project.provide("realImages", images);
  return () => rmSync(images, { recursive: true });
}

export function addRealImage(images: string, language: "node" | "python") {
  cpSync(join(inject("realImages"), language), join(images, language), { recursive: true });
}

/** Makes the layout `node` or `python`: the busybox image, with this host's interpreter and a server in it. */
function buildRealImage(images: string, language: "node" | "python") {
  const tree = mkdtempSync(join(tmpdir(), "berth-image-"));
  const copy = (from: string, to = from, filter?: (path: string) => boolean) =>
    cpSync(realpathSync(from), join(tree, to), { recursive: true, dereference: true, filter });
  const programs = [language === "node" ? process.execPath : PYTHON];
  try {
    copy(join(import.meta.dirname, "servers"), "srv");
    copy(programs[0], language === "node" ? "bin/node" : PYTHON);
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
