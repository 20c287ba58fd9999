import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import { metadataOf } from "../../model/refs.js";
import { sameRegistration } from "../../model/worker.js";
import type { AgentLog } from "../messages.js";

/** A caller that undoes this many corrections in a row is a program, and would go on for ever. */
const CORRECTIONS_MAX = 3;
/** After this many heartbeats with nothing to correct, earlier corrections no longer count. */
const CALM_HEARTBEATS = 100;

/** For one stream, notices when another caller has replaced what the agent registered. */
export class RegistrationCheck {
  readonly #log: AgentLog;
  /** The answer to the agent's own registration. Undefined while one is on its way. */
  #own: Worker | undefined;
  #latest: Worker | undefined;
  #corrections = 0;
  #calmBeats = 0;

  constructor(log: AgentLog) {
    this.#log = log;
  }

  registered(worker: Worker | undefined): void {
    this.#own = worker;
  }

  changed(worker: Worker): void {
    this.#latest = worker;
  }

  /** Called at each of the server's heartbeats. Says whether to register again now. */
  isDue(): boolean {
    const [own, latest] = [this.#own, this.#latest];
    // The stream can lag behind the answer, so a worker with a lower version says nothing.
    const isNewer = own && latest && metadataOf(latest).version >= metadataOf(own).version;
    if (!isNewer || sameRegistration(own, latest)) {
      if (++this.#calmBeats >= CALM_HEARTBEATS) this.#corrections = 0;
      return false;
    }
    this.#calmBeats = 0;
    const { name } = metadataOf(own);
    if (++this.#corrections <= CORRECTIONS_MAX) {
      this.#log.warn(`another caller changed the capacity or runtimes of worker ${name}; registering again`);
      this.#own = undefined;
      return true;
    }
    if (this.#corrections === CORRECTIONS_MAX + 1) {
      this.#log.warn(
        `another caller keeps changing the capacity or runtimes of worker ${name}, so its values stay until this agent next attaches; stop that caller`,
      );
    }
    return false;
  }
}
