import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { onTestFinished } from "vitest";
import { Driver } from "./driver.js";

export const MAIN = fileURLToPath(new URL("../../dist/src/cli/main.js", import.meta.url));

export const FREE_PORTS = ["--listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0"];

/** A real `berth serve`, which is killed when the test ends. */
export class ServeProcess extends Driver {
  stderr = "";
  /** The exit code, or null after a fatal signal. */
  readonly exited: Promise<number | null>;
  #child;
  #closed = false;

  constructor(args: string[], env: Record<string, string> = {}) {
    super();
    const inherited = Object.entries(process.env).filter(([name]) => !/^(BERTH|OTEL)_/.test(name));
    this.#child = spawn(process.execPath, [MAIN, "serve", ...args], {
      env: { ...Object.fromEntries(inherited), ...env },
      stdio: ["ignore", "ignore", "pipe"],
    });
    this.#child.stderr.setEncoding("utf8").on("data", (text) => (this.stderr += text));
    this.exited = once(this.#child, "close").then(([code]) => {
      this.#closed = true;
      return code;
    });
    onTestFinished(async () => {
      await this.kill("SIGKILL");
      this.client?.close();
    });
  }

  /** Every whole line of stderr so far, parsed. */
  get logs(): Record<string, unknown>[] {
    const lines = this.stderr.split("\n").slice(0, -1);
    return lines.map((line) => JSON.parse(line));
  }

  async listening() {
    // Only the test's own timeout limits this wait, since a start on a loaded machine can outlast a poll.
    while (!this.#closed && !/"listening".*\n/.test(this.stderr))
      await Promise.race([once(this.#child.stderr, "data"), this.exited]);
    if (this.#closed) throw new Error(`berth serve exited: ${this.stderr}`);
    const { grpc, http } = this.logs.find(({ msg }) => msg === "listening")!;
    this.connect(String(grpc), String(http));
    return this;
  }

  /** SIGSTOP, until the function that it returns is called. */
  freeze() {
    this.#child.kill("SIGSTOP");
    return () => this.#child.kill("SIGCONT");
  }

  kill(signal: NodeJS.Signals) {
    this.#child.kill(signal);
    return this.exited;
  }
}

/** Starts `berth serve` on free loopback ports, and waits until it listens. */
export function serve(db: string, args: string[] = [], env: Record<string, string> = {}) {
  return new ServeProcess([...FREE_PORTS, "--db", db, ...args], env).listening();
}
