import { apiEndpoints } from "../../src/api/api.js";
import type { Endpoint } from "../../src/api/endpoint.js";
import { startControlPlane } from "../../src/control/control-plane.js";
import { Refusal } from "../../src/model/refusal.js";
import type { PlacementSettings } from "../../src/scheduler/rules.js";
import { DEFAULT_CONFIG } from "../../src/server/config.js";
import { pass } from "./chance.js";
import type { Journal } from "./journal.js";
import type { Wire } from "./network.js";
import { GRACE_MS, OPERATION_TIMEOUT_MS } from "./settings.js";
import { type Store, StoreConnection } from "./store.js";

/** So short that a replica or a watcher that is cut off for a while has to start afresh. */
const LOG_REVISIONS_KEPT = 40;

const ignore = () => undefined;

/** A server: the real control plane and handlers, with no listener. It comes back after it is ended. */
export class Replica {
  /** Absent while it takes no calls. */
  endpoints: readonly Endpoint[] | undefined;
  connection: StoreConnection;
  readonly wires = new Set<Wire>();
  #stopPlane: () => Promise<void> = async () => undefined;

  constructor(
    readonly name: string,
    private readonly store: Store,
    private readonly journal: Journal,
    private readonly settings: PlacementSettings & { fairShare: boolean },
  ) {
    this.connection = new StoreConnection(store);
    void this.#start();
  }

  async restart(how: "cleanly" | "by crashing", downMs: number) {
    if (!this.endpoints) return;
    this.endpoints = undefined;
    if (how === "cleanly") await this.#stopPlane();
    void this.connection.close();
    for (const wire of this.wires) wire.sever("both");
    // With no store and no links, stopping a crashed plane does nothing but clear its timers.
    if (how === "by crashing") void this.#stopPlane();
    await pass(downMs);
    this.connection = new StoreConnection(this.store);
    await this.#start();
  }

  async #start() {
    const { journal, name, settings } = this;
    try {
      const plane = await startControlPlane(this.connection, {
        ...settings,
        writeQueueMax: DEFAULT_CONFIG.writeQueueMax,
        workerGraceMs: GRACE_MS,
        operationTimeoutMs: OPERATION_TIMEOUT_MS,
        logRevisionsKept: LOG_REVISIONS_KEPT,
        observer: {
          committed: ignore,
          placed: ignore,
          storeTrouble: ignore,
          readFailed: ignore,
          egress: ignore,
          happened: ({ kind, actor, worker, detail }) =>
            journal.note(kind, [actor, worker, detail, `(${name})`].filter(Boolean).join(" ")),
          bug: (where, error) => journal.bug(where, error),
        },
      });
      const observer = { registered: ignore, claimed: ignore, classMismatch: ignore, operated: ignore };
      this.#stopPlane = plane.stop;
      this.endpoints = apiEndpoints({ ...plane, observer, sandboxClasses: [] });
      journal.note("server started", name);
    } catch (error) {
      if (!(error instanceof Refusal) && performance.now() >= this.connection.downUntilMs)
        journal.bug(name, error);
      await pass(GRACE_MS / 10);
      await this.#start();
    }
  }
}
