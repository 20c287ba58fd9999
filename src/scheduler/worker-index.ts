import type { Worker } from "../../gen/ateapi/worker_pb.js";
import { compareText } from "../domain/text.js";
import type { Candidate } from "./candidate.js";
import { type Demand, firstFailedRule, type Rule, RULES, shapeKey } from "./eligibility.js";
import { type Policy, Shape, type Tally } from "./shape.js";

/** Every change of a worker visits every cached shape, and each shape takes 4 to 12 bytes a worker. */
const SHAPES_CACHED_MAX = 256;

/** So that a small fleet, too, keeps the shapes that it uses now and then. */
const IDLE_CHANGES_MIN = 500;

/** Not a DNS label, so no worker has this name. */
const NO_WORKER = "-";

/** Answers demands without visiting the workers. Only a shape that is not cached scans them, once. */
export class WorkerIndex {
  readonly #policy: Policy;
  readonly #seats: (Candidate | undefined)[] = [];
  readonly #seatsByName = new Map<string, number>();
  readonly #vacantSeats: number[] = [];
  /** Every seat, in the order of the workers' names once `#sorted` is true. */
  readonly #order: number[] = [];
  #sorted = true;
  /** Least recently used first. */
  readonly #shapes = new Map<string, Shape>();

  constructor(policy: Policy) {
    this.#policy = policy;
  }

  /** Adds, replaces or, given undefined, removes a worker. Returns what it replaced. */
  set(name: string, candidate: Candidate | undefined): Candidate | undefined {
    const seat = this.#seatsByName.get(name) ?? this.#vacantSeats.pop() ?? this.#seats.length;
    const before = this.#seats[seat];
    if (seat === this.#seats.length) this.#order.push(seat);
    if (!before || !candidate) this.#sorted = false;
    this.#seats[seat] = candidate;
    if (candidate) {
      this.#seatsByName.set(name, seat);
    } else {
      this.#seatsByName.delete(name);
      this.#vacantSeats.push(seat);
    }
    for (const shape of this.#shapes.values()) {
      // Once keeping a shape up has cost about what a new scan would, it goes until it is asked for again.
      if (++shape.idleChanges > this.#seats.length / 4 + IDLE_CHANGES_MIN)
        this.#shapes.delete(shapeKey(shape.demand));
      else shape.update(seat, candidate);
    }
    return before;
  }

  choose(demand: Demand): Worker | undefined {
    if (demand.holder !== undefined) {
      const holder = this.named(demand.holder);
      return holder && firstFailedRule(holder, demand) === undefined ? holder.worker : undefined;
    }
    const direction = this.#policy === "spread" ? 1 : -1;
    let best: Candidate | undefined;
    for (const seat of this.#shapeOf(demand).shortlist(this.#policy)) {
      const candidate = this.#seats[seat];
      if (candidate && (!best || direction * candidate.load < direction * best.load)) best = candidate;
    }
    return best?.worker;
  }

  tally(demand: Demand): Tally {
    if (demand.holder === undefined) return this.#shapeOf(demand).tally();
    // Paused actors would each have a shape of their own. They share one that no worker holds, and
    // only the holder is judged apart.
    const unheld = { ...demand, holder: NO_WORKER };
    const tally = this.#shapeOf(unheld).tally();
    const holder = this.named(demand.holder);
    return holder ? recount(tally, firstFailedRule(holder, unheld), firstFailedRule(holder, demand)) : tally;
  }

  named(name: string): Candidate | undefined {
    return this.#seats[this.#seatsByName.get(name) ?? -1];
  }

  /** A scan, for surveys. The order is kept between them, so sorting it again takes about one pass. */
  select(test: (candidate: Candidate) => boolean): Candidate[] {
    if (!this.#sorted) {
      const names = this.#seats.map((candidate) => candidate?.name ?? "");
      this.#order.sort((a, b) => compareText(names[a] ?? "", names[b] ?? ""));
      this.#sorted = true;
    }
    const selected: Candidate[] = [];
    for (const seat of this.#order) {
      const candidate = this.#seats[seat];
      if (candidate && test(candidate)) selected.push(candidate);
    }
    return selected;
  }

  #shapeOf(demand: Demand): Shape {
    const key = shapeKey(demand);
    const shape = this.#shapes.get(key) ?? new Shape(demand, this.#seats);
    shape.idleChanges = 0;
    this.#shapes.delete(key);
    this.#shapes.set(key, shape);
    if (this.#shapes.size > SHAPES_CACHED_MAX) {
      const [oldest = key] = this.#shapes.keys();
      this.#shapes.delete(oldest);
    }
    return shape;
  }
}

/** Moves one worker from one verdict to another. */
function recount({ eligible, excluded }: Tally, from: Rule | undefined, to: Rule | undefined): Tally {
  const change = (rule: Rule | undefined): number => Number(rule === to) - Number(rule === from);
  const before = new Map(excluded);
  const after = RULES.map((rule) => [rule, (before.get(rule) ?? 0) + change(rule)] as const);
  return { eligible: eligible + change(undefined), excluded: after.filter(([, workers]) => workers > 0) };
}
