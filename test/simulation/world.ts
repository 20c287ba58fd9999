import { ASSIGNMENTS } from "../../src/domain/workers/tables.js";
import type { Reader } from "../../src/store/driver.js";
import { odds, oneOf } from "./chance.js";
import { cpusOf } from "./fit.js";
import { History } from "./history.js";
import type { Journal } from "./journal.js";
import { Machine } from "./machine.js";
import { Route } from "./network.js";
import { Replica } from "./replica.js";
import type { Files } from "./sandbox-driver.js";
import { AGENT_WORKERS } from "./settings.js";
import { Store } from "./store.js";
import { Watcher } from "./watcher.js";

/** All that exists in one run. */
export class World {
  readonly history: History;
  readonly store: Store;
  readonly replicas: Replica[];
  /** Those that are retired too, since their disks remain. */
  readonly machines: Machine[] = [];
  /** The route of every call but the agents' and the watcher's. */
  readonly callers: Route;
  readonly watcher: Watcher;
  /** The store as each commit left it, until it has been checked. */
  readonly unchecked: Reader[] = [];
  /** The calls that have had no answer yet. */
  readonly unanswered = new Set<{ name: string }>();
  /** The share of driver calls that go wrong. */
  mishapRate = 0;
  readonly #snapshotStores = new Map<string, Files>();

  constructor(readonly journal: Journal) {
    const settings = {
      placement: oneOf(["spread", "pack"] as const),
      requireAgents: odds(0.5),
      fairShare: odds(0.5),
    };
    this.history = new History(journal, settings.requireAgents);
    this.store = new Store(journal, (entry) => {
      this.history.landed(entry);
      this.checkBookings();
      this.unchecked.push(this.store.contents);
    });
    this.replicas = oneOf([["r1"], ["r1", "r2"]]).map(
      (name) => new Replica(name, this.store, journal, settings),
    );
    for (const plan of AGENT_WORKERS) this.machines.push(new Machine(this, plan));
    this.callers = new Route(this.replicas, journal);
    this.watcher = new Watcher(new Route(this.replicas, journal), journal);
  }

  get liveMachines() {
    return this.machines.filter(({ retired }) => !retired);
  }

  /** No sandbox has more than is booked for it. A replaced agent hears no news, and is let off. */
  checkBookings() {
    const { liveMachines } = this;
    for (const { plan, workloads } of liveMachines) {
      if (liveMachines.filter((each) => each.plan === plan).length > 1) continue;
      for (const [id, { state, cpus }] of workloads) {
        const booking = this.history.fleet.get(ASSIGNMENTS, { scope: plan.name, name: id })?.booking;
        if (booking && state === "running" && cpus > cpusOf(booking.resources))
          this.journal.violation(`${id} has ${cpus} cpus, and ${cpusOf(booking.resources)} are booked`);
      }
    }
  }

  snapshotStore(name: string): Files {
    const files = this.#snapshotStores.get(name) ?? new Map();
    this.#snapshotStores.set(name, files);
    return files;
  }
}
