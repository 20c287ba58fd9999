import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Berth } from "../support/berth.js";

export const ROOT = fileURLToPath(new URL("../../", import.meta.url));

export function read(path: string) {
  return readFileSync(join(ROOT, path), "utf8");
}

/** Every Markdown file that is published with the source, by its path in the clone. */
export const PAGES = [
  ...readdirSync(ROOT),
  ...["bench", "deploy", "docs", "examples", "test"].flatMap((directory) =>
    readdirSync(join(ROOT, directory), { recursive: true, encoding: "utf8" }).map((path) =>
      join(directory, path),
    ),
  ),
].filter((path) => path.endsWith(".md"));

/** The first fenced block of a language in a page. */
export function codeBlock(path: string, language: string) {
  const [, block] = new RegExp(`^\`\`\`${language}\n(.*?)^\`\`\`$`, "ms").exec(read(path)) ?? [];
  if (!block) throw new Error(`${path} has no ${language} block`);
  return block;
}

/** Runs a script as a reader would: in the clone, with both outputs in one stream. */
export function shell(berth: Berth, script: string) {
  const options = {
    cwd: ROOT,
    env: { PATH: process.env.PATH, BERTH_SERVER: berth.grpcAddress },
  };
  return new Promise<{ code: unknown; output: string }>((resolve) => {
    execFile("sh", ["-c", `exec 2>&1\n${script}`], options, (error, output) =>
      resolve({ code: error ? (error.code ?? error.signal) : 0, output }),
    );
  });
}
