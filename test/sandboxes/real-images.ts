import { cpSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { inject } from "vitest";
import type { TestProject } from "vitest/node";
import { buildRealImage, PYTHON } from "./real-image.js";

/** For a template's container. */
export const NODE = { image: "oci:node", command: ["/bin/node", "/srv/server.mjs"] };
export const PYTHON_ASYNCIO = { image: "oci:python", command: [PYTHON, "/srv/server.py"] };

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
