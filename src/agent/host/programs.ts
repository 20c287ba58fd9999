import { delimiter, resolve } from "node:path";
import which from "which";
import { SandboxFailure } from "../driver.js";

/** Looks a bare name up on the given PATH or, with none, on the agent's. */
export async function findProgram(name: string, path = process.env.PATH ?? ""): Promise<string> {
  if (name.includes("/")) return name;
  // `which` would take an empty entry for the working directory.
  const directories = path.split(delimiter).filter(Boolean).join(delimiter);
  const found = directories && (await which(name, { path: directories, nothrow: true }));
  if (found) return resolve(found);
  throw new SandboxFailure("CommandNotFound", `cannot run ${name}: no such command on the PATH`);
}
