import type { VNode } from "preact";
import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import { WorkerStanding } from "../../../gen/berth/v1/survey_pb.js";
import { type Candidate, candidateOf, isFull } from "../../../src/model/candidate.js";
import { amountIn, resourcesIn } from "../../../src/model/size.js";
import { survey } from "../data/api.js";
import { SLOW, usePoll } from "../data/live.js";
import { resourceText } from "../format.js";
import { meter, resourceMeter } from "../parts/meters.js";
import { Empty } from "../parts/section.js";
import { type Standing, STANDINGS, type Word, wordFor } from "../words.js";

/** Gives a worker's standing as the server counts it, which depends on one of the server's flags. */
export function useStandings(): (worker: Worker) => Word<Standing> | undefined {
  const { data } = usePoll("fleet", (options) => survey.summarizeFleet({}, options), SLOW);
  return (worker) => data && standingWord(candidateOf(worker, data.agentsRequired));
}

function standingWord(candidate: Candidate): Word<Standing> {
  if (isFull(candidate)) return wordFor(STANDINGS, "no-room");
  return wordFor(STANDINGS, candidate.standing === WorkerStanding.PARTIAL ? "some-room" : candidate.standing);
}

/** A gauge for the slots and for each resource that the worker offers or has booked, by its label. */
export function workerMeters(worker: Worker): Record<string, VNode | undefined> {
  const { booked, capacity } = candidateOf(worker);
  const names = resourcesIn(booked, capacity).filter(
    (name) => amountIn(booked, name) + amountIn(capacity, name) > 0n,
  );
  return {
    Slots: booked.slots + capacity.slots > 0 ? meter("Slots", booked.slots, capacity.slots) : undefined,
    ...Object.fromEntries(names.map((name) => [resourceText(name), resourceMeter(name, booked, capacity)])),
  };
}

export function poolText({
  workerNamespace,
  workerPool,
}: Pick<Worker, "workerNamespace" | "workerPool">): string {
  return workerNamespace === "default" ? workerPool : `${workerNamespace}/${workerPool}`;
}

export function NoWorkers(): VNode {
  return <Empty command="berth create worker w1">There are no workers yet. Add one with</Empty>;
}
