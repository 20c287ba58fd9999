import { GuestError, invalid } from "../errors.js";
import type { Fields } from "../fields.js";
import type { Command } from "./command.js";

/** Each running command can hold a megabyte of output, and three descriptors. */
const RUNNING_MAX = 256;
/** Commands that have ended are kept for a reader that comes back. The oldest go first. */
const ENDED_MAX = 256;
const ENDED_BYTES_MAX = 8 * 2 ** 20;

/** The commands that are running, and those that ended last. */
export class CommandTable {
  readonly #running = new Set<Command>();
  readonly #ended: Command[] = [];
  #starting = 0;

  async add(start: () => Promise<Command>): Promise<Command> {
    if (this.#running.size + this.#starting >= RUNNING_MAX)
      throw new GuestError("resource_exhausted", `a sandbox can run at most ${RUNNING_MAX} commands at once`);
    this.#starting++;
    const command = await start().finally(() => this.#starting--);
    this.#running.add(command);
    void command.ended.then(() => this.#retire(command));
    return command;
  }

  list(includeEnded: boolean): Command[] {
    return [...(includeEnded ? this.#ended : []), ...this.#running];
  }

  /** The newest command that the message's `process` selects. */
  find(message: Fields, { includeEnded = false } = {}): Command {
    const selector = message.object("process");
    const [pid, tag] = [selector.count("pid"), selector.text("tag")];
    if (!pid && !tag) throw invalid("give a process's pid or tag");
    const found = this.list(includeEnded).findLast((each) =>
      pid ? each.pid === pid : each.description.tag === tag,
    );
    if (!found) throw new GuestError("not_found", `there is no process ${pid || `with the tag '${tag}'`}`);
    return found;
  }

  #retire(command: Command): void {
    this.#running.delete(command);
    this.#ended.push(command);
    const keptBytes = (): number => this.#ended.reduce((sum, { output }) => sum + output.keptBytes, 0);
    while (this.#ended.length > ENDED_MAX || keptBytes() > ENDED_BYTES_MAX) this.#ended.shift();
  }
}
