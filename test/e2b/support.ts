import { execFile } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { Sandbox, type SandboxOpts } from "e2b";
import { afterAll, beforeAll, inject, onTestFinished } from "vitest";
import { callerOf } from "../gateway/support.js";

const ROOT = join(import.meta.dirname, "../..");
/** Left unset, the SDK would call its vendor. */
export const VARIABLES: Record<string, string> = { ...inject("dev").variables, E2B_DOMAIN: "localhost" };
if (![VARIABLES.E2B_API_URL, VARIABLES.E2B_SANDBOX_URL].every((url) => url?.startsWith("http://127.0.0.1:")))
  throw new Error("berth dev did not print where the SDK is to go");
for (const name of Object.keys(process.env)) if (name.startsWith("E2B_")) delete process.env[name];
Object.assign(process.env, VARIABLES);

/** Runs Node in the clone, with the variables that `berth dev` printed. Gives its output. */
export async function node(...args: string[]) {
  const options = { cwd: ROOT, env: { PATH: process.env.PATH, ...VARIABLES } };
  return (await promisify(execFile)(process.execPath, args, options)).stdout;
}

export const berth = (line: string) => node("dist/src/cli/main.js", ...line.split(" "));
export const actorOf = ({ sandboxId }: { sandboxId: string }) => sandboxId.replace(/--default$/, "");

/** Gives the name of a new interactive template. */
export async function template(name: string, flags = "", image = "oci:python") {
  await berth(
    `create template ${name} --sandbox-class gvisor --image ${image} --interactive ${flags}`.trim(),
  );
  return name;
}

export function killAfterTest<Killable extends { kill(): Promise<unknown> }>(sandbox: Killable) {
  onTestFinished(async () => void (await sandbox.kill()));
  return sandbox;
}

export const create = async (options: SandboxOpts = {}) => killAfterTest(await Sandbox.create(options));

/** One sandbox for all the tests of a file. */
export function shareSandbox(use: (sandbox: Sandbox) => unknown, options: SandboxOpts = {}) {
  let sandbox: Sandbox;
  beforeAll(async () => void (await use((sandbox = await Sandbox.create(options)))));
  afterAll(() => sandbox.kill());
}

export async function output(sandbox: Pick<Sandbox, "commands">, command: string, options = {}) {
  return (await sandbox.commands.run(command, options)).stdout.trim();
}

/** Serves `/cgi-bin/count` on port 8080, from a number in its memory. */
export async function startCounter(sandbox: Pick<Sandbox, "commands">, command = "counter") {
  const handle = await sandbox.commands.run(command, { background: true, timeoutMs: 0 });
  await handle.disconnect();
  await sandbox.commands.run("until wget -qO- http://127.0.0.1:8080/ready; do sleep 0.2; done");
}

/** A request by the host name that `getHost` gives, which needs no DNS this way. */
export function visit(
  sandbox: Pick<Sandbox, "getHost">,
  port: number,
  path: string,
  headers = {},
  body?: string,
) {
  const host = sandbox.getHost(port);
  return callerOf(`127.0.0.1:${host.split(":")[1]}`).call(path, { host, ...headers }, body);
}

export const count = async (sandbox: Pick<Sandbox, "getHost">) =>
  Number((await visit(sandbox, 8080, "/cgi-bin/count")).body);

/** The name and the message of the error that a call ends in. */
export function failure(call: Promise<unknown>) {
  return call.then(
    () => "no error",
    (error) => `${error.name}: ${error.message}`,
  );
}
