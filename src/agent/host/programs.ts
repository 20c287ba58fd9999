import { constants } from "node:fs";
import { access, stat } from "node:fs/promises";
import { delimiter, resolve } from "node:path";
import { SandboxFailure } from "../driver.js";

/** Looks a bare name up on the given PATH or, with none, on the agent's. */
export async function findProgram(name: string, path = process.env.PATH ?? ""): Promise<string> {
  if (name.includes("/")) return name;
  for (const directory of path.split(delimiter).filter(Boolean)) {
    const candidate = resolve(directory, name);
    if (await isProgram(candidate)) return candidate;
  }
  throw new SandboxFailure("CommandNotFound", `cannot run ${name}: no such command on the PATH`);
}

async function isProgram(path: string): Promise<boolean> {
  try {
    await access(path, constants.X_OK);
    return (await stat(path)).isFile();
  } catch {
    return false;
  }
}
