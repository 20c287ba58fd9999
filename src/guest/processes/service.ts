import type { IncomingMessage } from "node:http";
import { constants } from "node:os";
import { workloadEnvironment } from "../environment.js";
import { GuestError, invalid } from "../errors.js";
import { Fields } from "../fields.js";
import { clientStream, header, type Route, serverStream, type Stream, timeoutOf, unary } from "../rpc.js";
import { absolutePath, userOf } from "../users.js";
import { Command } from "./command.js";
import { type Exit, launch, type TerminalSize } from "./launch.js";
import { CommandTable } from "./table.js";

const PING = { event: { keepalive: {} } };
const TERMINAL_CELLS_MAX = 65535;
const SIGNAL_MAX = 64;
/** A caller repeats a call as soon as its connection breaks, so only the latest ids are needed. */
const REQUEST_IDS_MAX = 4096;
const ID_CHARACTERS_MAX = 64;

/** The routes of `process.Process`. proto/process/process.proto describes them. */
export function processRoutes(): Record<string, Route> {
  const table = new CommandTable();
  const results = new Map<string, Promise<unknown>>();

  /** Does the work once for each request id. A repeat gets the first call's result. */
  function onlyOnce<T>(message: Fields, work: () => Promise<T>): Promise<T> {
    const id = idOf(message, "requestId");
    if (!id) return work();
    const result = (results.get(id) as Promise<T> | undefined) ?? work();
    results.set(id, result);
    const [oldest = ""] = results.keys();
    if (results.size > REQUEST_IDS_MAX) results.delete(oldest);
    return result;
  }

  return {
    "POST /process.Process/Start": serverStream(PING, async (message, stream) => {
      // The result is a weak reference, so that a remembered id does not keep a command's output in memory.
      const started = await onlyOnce(
        message,
        async () => new WeakRef(await table.add(() => start(message, stream.request))),
      );
      const command = started.deref();
      if (!command)
        throw new GuestError("failed_precondition", "the command ran, but its result is no longer kept");
      await follow(command, idOf(message, "reader"), 0, stream);
    }),
    "POST /process.Process/Connect": serverStream(PING, (message, stream) => {
      const command = table.find(message, { includeEnded: true });
      const from = message.has("position") ? message.count("position") : command.output.sent;
      return follow(command, idOf(message, "reader"), from, stream);
    }),
    "POST /process.Process/Acknowledge": unary((message) => {
      const { output } = table.find(message, { includeEnded: true });
      if (message.flag("leave")) output.release(message.text("reader"));
      else output.acknowledge(message.text("reader"), message.count("position"));
      return {};
    }),
    "POST /process.Process/List": unary((message) => ({
      processes: table.list(message.flag("includeEnded")).map(({ pid, description, hasTerminal, exit }) => ({
        pid,
        ...description,
        ...(message.flag("includeEnded") && { terminal: hasTerminal, end: exit && endEvent(exit) }),
      })),
    })),
    "POST /process.Process/Update": unary((message) => {
      const command = table.find(message);
      if (message.has("pty")) command.resize(sizeOf(message));
      return {};
    }),
    "POST /process.Process/SendInput": unary(async (message) => {
      await onlyOnce(message, () => table.find(message).write(inputOf(message)));
      return {};
    }),
    "POST /process.Process/StreamInput": clientStream(async (messages) => {
      let command: Command | undefined;
      for await (const message of messages) {
        if (message.has("start")) command = table.find(message.object("start"));
        if (!command) throw invalid("the first message must select a process");
        if (message.has("data")) await command.write(inputOf(message.object("data")));
      }
      return {};
    }),
    "POST /process.Process/SendSignal": unary(async (message) => {
      await onlyOnce(message, () => {
        table.find(message).signal(signalOf(message));
        return Promise.resolve();
      });
      return {};
    }),
    "POST /process.Process/CloseStdin": unary((message) => {
      table.find(message).closeInput();
      return {};
    }),
  };
}

async function start(message: Fields, request: IncomingMessage): Promise<Command> {
  const given = message.object("process");
  const [cmd, args, cwd] = [given.text("cmd"), given.texts("args"), given.text("cwd")];
  if (!cmd) throw invalid("give a command");
  const envs = given.object("envs").variables();
  const tag = message.text("tag") || undefined;
  const terminal = message.has("pty") ? sizeOf(message) : undefined;
  // Older clients leave the field out, and expect the input to be open.
  const keepInput = !message.has("stdin") || message.flag("stdin");
  const user = await userOf(request);
  const directory = absolutePath(cwd, user);
  const env = {
    ...workloadEnvironment(),
    ...(user && !user.implied && { HOME: user.home, USER: user.name, LOGNAME: user.name }),
    PWD: directory,
    ...actorVariables(request),
    ...envs,
  };

  const child = await launch({ command: [cmd, ...args], env, directory, user, terminal });
  const command = new Command(child, { config: { cmd, args, envs, cwd: cwd || undefined }, tag });
  if (!terminal && !keepInput) command.closeInput();
  const timeoutMs = timeoutOf(request);
  if (timeoutMs) {
    const timer = setTimeout(() => {
      try {
        command.signal(constants.signals.SIGKILL);
      } catch {
        // The command has changed to a user that the guest may not signal.
      }
    }, timeoutMs);
    void command.ended.then(() => clearTimeout(timer));
  }
  return command;
}

async function follow(command: Command, name: string, from: number, stream: Stream): Promise<void> {
  const { pid, output, hasTerminal } = command;
  const additions = name && { terminal: hasTerminal, outputLost: from < output.start };
  await output.read(
    { name, from, signal: stream.signal },
    () => stream.send({ event: { start: { pid, ...additions } } }),
    (chunk) => {
      const data = { [chunk.name]: chunk.bytes.toString("base64"), ...(name && { position: chunk.end }) };
      return stream.send({ event: { data } });
    },
  );
  const exit = await command.ended;
  await stream.send({ event: { end: { ...endEvent(exit), ...(!name && { signal: undefined }) } } });
}

function endEvent({ code, signal }: Exit): object {
  const status = signal ? `ended by signal ${signal}` : `exit status ${code}`;
  const error = signal || code ? status : undefined;
  return { exitCode: signal ? -1 : code, exited: !signal, status, error, signal };
}

function actorVariables(request: IncomingMessage): Record<string, string> {
  const encoded = header(request, "berth-env");
  return encoded ? Fields.parse(Buffer.from(encoded, "base64"), "Berth-Env").variables() : {};
}

function idOf(message: Fields, name: string): string {
  const id = message.text(name);
  if (id.length > ID_CHARACTERS_MAX)
    throw invalid(`${name} must have at most ${ID_CHARACTERS_MAX} characters`);
  return id;
}

function sizeOf(message: Fields): TerminalSize {
  const size = message.object("pty").object("size");
  return { cols: size.count("cols", TERMINAL_CELLS_MAX), rows: size.count("rows", TERMINAL_CELLS_MAX) };
}

function inputOf(message: Fields): Buffer {
  const input = message.object("input");
  return input.bytes(input.has("pty") ? "pty" : "stdin");
}

/** An enum comes as its name, such as SIGNAL_SIGTERM, or as its number. */
function signalOf(message: Fields): number {
  const named = Object.entries(constants.signals).find(
    ([name]) => message.raw("signal") === `SIGNAL_${name}`,
  );
  const signal = named?.[1] ?? message.count("signal", SIGNAL_MAX);
  if (!signal) throw invalid("give a signal");
  return signal;
}
