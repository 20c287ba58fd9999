import type { Worker } from "../../gen/ateapi/worker_pb.js";
import type { Candidate } from "../model/candidate.js";
import { present } from "../model/refs.js";
import { NOTHING } from "../model/size.js";
import { compareText } from "../model/text.js";
import { type Demand, shapeKey } from "./demand.js";
import { LabelIndex } from "./label-index.js";
import { firstFailure, isEligible, type PlacementSettings, RULES } from "./rules.js";
import { Shape, type Tally, tallyOf } from "./shape.js";

/** Every change of a worker visits every cached shape, and each shape takes 4 to 12 bytes a worker. */
const SHAPES_CACHED_MAX = 256;

/** So that a small fleet, too, keeps the shapes that it uses now and then. */
const IDLE_CHANGES_MIN = 100;

/** However small the fleet, judging this many workers one by one costs less than keeping a shape for them. */
const FEW_WORKERS_MIN = 4;

/** Neither a DNS label nor the key of a label, so no worker has it. */
const NOBODYS = "-";

/** A demand that only a few workers could meet. */
interface Narrowing {
  readonly few: readonly Candidate[];
  /** A demand that many such share, and that every other worker fails by the same rule. */
  readonly others: Demand;
}

/** Answers demands without visiting the workers. Only a shape that is not cached scans them, once. */
export class WorkerIndex {
  readonly #settings: PlacementSettings;
  readonly #seats: (Candidate | undefined)[] = [];
  readonly #seatsByName = new Map<string, number>();
  readonly #vacantSeats: number[] = [];
  /** Every seat, in the order of the workers' names once `#sorted` is true. */
  readonly #order: number[] = [];
  #sorted = true;
  readonly #labels = new LabelIndex();
  /** Least recently used first. */
  readonly #shapes = new Map<string, Shape>();

  constructor(settings: PlacementSettings) {
    this.#settings = settings;
  }

  /** Adds, replaces or, given undefined, removes a worker. Returns what it replaced. */
  set(name: string, candidate: Candidate | undefined): Candidate | undefined {
    const seat = this.#seatsByName.get(name) ?? this.#vacantSeats.pop() ?? this.#seats.length;
    const before = this.#seats[seat];
    if (seat === this.#seats.length) this.#order.push(seat);
    if (!before || !candidate) this.#sorted = false;
    this.#seats[seat] = candidate;
    this.#labels.replace(seat, before?.worker.labels, candidate?.worker.labels);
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
    const few = this.#narrow(demand)?.few;
    return few
      ? this.best(few, demand)
      : this.#preferred(this.#candidates(this.#shapeOf(demand).shortlist()));
  }

  /** Of those candidates that are eligible, the one that the placement policy prefers. */
  best(candidates: readonly Candidate[], demand: Demand): Worker | undefined {
    return this.#preferred(candidates, (candidate) => isEligible(candidate, demand, this.#settings));
  }

  tally(demand: Demand): Tally {
    const { few = [], others = demand } = this.#narrow(demand) ?? {};
    const { eligible, excluded } = this.#shapeOf(others).tally();
    const counts = new Map([
      [-1, eligible],
      ...excluded.map(([rule, workers]) => [RULES.indexOf(rule), workers] as const),
    ]);
    const add = (candidate: Candidate, asked: Demand, change: number): void => {
      const place = firstFailure(candidate, asked, this.#settings);
      counts.set(place, (counts.get(place) ?? 0) + change);
    };
    for (const candidate of few) {
      add(candidate, others, -1);
      add(candidate, demand, 1);
    }
    return tallyOf(counts.get(-1) ?? 0, (place) => counts.get(place));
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

  /** Otherwise every paused actor, and every actor that is pinned by a label, would have a shape of its own. */
  #narrow(demand: Demand): Narrowing | undefined {
    const seats = this.#labels.rarest(demand.labels);
    // A fleet has room for more labels this rare than the cache has for shapes.
    if (seats && seats.size <= Math.max(FEW_WORKERS_MIN, this.#seats.length / SHAPES_CACHED_MAX)) {
      const { sandboxClass, placementOnly } = demand;
      // Only the rules before the selector's can tell the other workers apart.
      const others = {
        sandboxClass,
        placementOnly,
        labels: [[NOBODYS, ""]] as const,
        tolerations: [],
        size: NOTHING,
        holder: "",
        store: "",
        memoryOf: undefined,
        features: [],
      };
      return { few: this.#candidates([...seats]), others };
    }
    if (!demand.holder) return undefined;
    const holder = this.named(demand.holder);
    return { few: holder ? [holder] : [], others: { ...demand, holder: NOBODYS } };
  }

  #preferred(
    candidates: readonly Candidate[],
    passes?: (candidate: Candidate) => boolean,
  ): Worker | undefined {
    const direction = this.#settings.placement === "spread" ? 1 : -1;
    let best: Candidate | undefined;
    for (const candidate of candidates) {
      const better = !best || direction * candidate.load < direction * best.load;
      if (better && (passes?.(candidate) ?? true)) best = candidate;
    }
    return best?.worker;
  }

  #candidates(seats: readonly number[]): Candidate[] {
    return seats.map((seat) => present(this.#seats[seat]));
  }

  #shapeOf(demand: Demand): Shape {
    const key = shapeKey(demand);
    const shape = this.#shapes.get(key) ?? new Shape(demand, this.#settings, this.#seats);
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
