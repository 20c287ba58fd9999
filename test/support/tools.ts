import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

export function findOnPath(program: string) {
  return (process.env.PATH ?? "")
    .split(delimiter)
    .map((directory) => join(directory, program))
    .find(existsSync);
}

export function isOnPath(program: string) {
  return findOnPath(program) !== undefined;
}

/** Runs a program to its end. It must not block, since the server that it calls may be in this process. */
export function run(program: string, args: string[], input = "") {
  return new Promise<{ code: number | null; stdout: string; stderr: string }>((resolve) => {
    const child = execFile(program, args, (_, stdout, stderr) =>
      resolve({ code: child.exitCode, stdout, stderr }),
    );
    if (input) child.stdin!.write(input);
    child.stdin!.end();
  });
}
