import { constants as fileConstants, openSync } from "node:fs";
import { Socket } from "node:net";
import { constants } from "node:os";
import { createInterface } from "node:readline";
import type { Readable, Writable } from "node:stream";
import { getSystemErrorMap } from "node:util";
import { GuestError, invalid } from "../errors.js";
import { needsSwitch, type User } from "../users.js";
import { Launchers } from "./launchers.js";
import type { OutputName } from "./output.js";

const { O_RDONLY, O_WRONLY, O_NONBLOCK } = fileConstants;
const launchers = new Launchers();

export interface TerminalSize {
  readonly cols: number;
  readonly rows: number;
}

export interface Launch {
  readonly command: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  readonly directory: string;
  readonly user: User | undefined;
  readonly terminal: TerminalSize | undefined;
}

/** `signal` is 0 if the command exited by itself. */
export interface Exit {
  readonly code: number;
  readonly signal: number;
}

/** A running command, which leads a process group. */
export interface Child {
  readonly pid: number;
  readonly input: Writable;
  readonly outputs: readonly (readonly [OutputName, Readable])[];
  readonly exited: Promise<Exit>;
  /** Only a command with a terminal has this. */
  readonly resize?: (size: TerminalSize) => void;
}

/** Resolves once the command runs, and rejects if it could not be started. */
export async function launch(request: Launch): Promise<Child> {
  const perl = await launchers.take({ forTerminal: !!request.terminal });
  const perlExited = new Promise<Exit>((resolve) => {
    perl.on("exit", (code, signal) =>
      resolve({ code: code ?? 0, signal: signal ? constants.signals[signal] : 0 }),
    );
  });
  const control = perl.stdio[3] as Socket;
  const lineReader = createInterface(control).on("error", () => undefined);
  const lines = lineReader[Symbol.asyncIterator]();
  control.on("error", () => undefined).write(settingsOf(request));
  const opened = [control, perl.stdin, perl.stdout];

  /** The numbers in the script's next line. There are none if it has closed the socket. */
  async function answer(): Promise<number[]> {
    const line = await lines.next().catch(() => undefined);
    const [word, ...rest] = line && !line.done ? line.value.split(" ") : [];
    if (word === "failed") throw failureOf(request, rest);
    return rest.map(Number);
  }

  function openPipe(descriptor: number | undefined, access: number): Socket {
    const fd = openSync(`/proc/${String(perl.pid)}/fd/${String(descriptor)}`, access | O_NONBLOCK);
    const pipe = new Socket({ fd, readable: access === O_RDONLY, writable: access === O_WRONLY });
    opened.push(pipe);
    return pipe;
  }

  try {
    const [first, out, err] = await answer();
    if (!first || !perl.pid) throw new GuestError("internal", "the command's launcher ended early");
    if (perl.stdin && perl.stdout) {
      // Node throws away the unread output of a child that has exited, unless something listens for it.
      const output = perl.stdout.on("readable", () => undefined);
      return {
        pid: first,
        input: perl.stdin,
        outputs: [["pty", output]],
        exited: answer().then(([status]) =>
          status === undefined ? perlExited : { code: status >> 8, signal: status & 0x7f },
        ),
        resize(size) {
          if (!control.writableNeedDrain) control.write(windowSize(size));
        },
      };
    }
    const input = openPipe(first, O_WRONLY);
    const outputs = [
      ["stdout", openPipe(out, O_RDONLY)] as const,
      ["stderr", openPipe(err, O_RDONLY)] as const,
    ];
    control.write("\n");
    await answer();
    launchers.prepareSpare();
    return { pid: perl.pid, input, outputs, exited: perlExited };
  } catch (error) {
    for (const stream of opened) stream?.destroy();
    throw error;
  }
}

function settingsOf({ command, env, directory, user, terminal }: Launch): Buffer {
  const settings = [
    terminal ? windowSize(terminal).toString("hex") : "",
    ...(needsSwitch(user) ? [user.uid, user.gid, user.groups.join(" ")] : ["", "", ""]),
    ...[directory, command.length, ...command],
    ...Object.entries(env).flat(),
  ];
  const body = Buffer.from(`${settings.join("\0")}\0`);
  const length = Buffer.alloc(4);
  length.writeUInt32BE(body.length);
  return Buffer.concat([length, body]);
}

/** Linux's `struct winsize`. */
function windowSize({ rows, cols }: TerminalSize): Buffer {
  return Buffer.from(Uint16Array.of(rows, cols, 0, 0).buffer);
}

function failureOf({ command: [program = ""], directory }: Launch, [step = "", errno]: string[]): GuestError {
  const [name, reason = "unknown error"] = getSystemErrorMap().get(-Number(errno)) ?? [];
  if (step === "directory") return invalid(`cannot enter the directory '${directory}': ${reason}`);
  if (step !== "command") return new GuestError("internal", `cannot set up the command's ${step}: ${reason}`);
  return new GuestError(
    name === "ENOENT" ? "not_found" : "permission_denied",
    `cannot run '${program}': ${reason}`,
  );
}
