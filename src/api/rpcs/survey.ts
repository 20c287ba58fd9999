import { toBinary } from "@bufbuild/protobuf";
import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { z } from "zod";
import { ActorStateSchema } from "../../../gen/ateapi/actor_pb.js";
import { WorkerSchema } from "../../../gen/ateapi/worker_pb.js";
import { SurveyService, type WorkerFilter, WorkerStandingSchema } from "../../../gen/berth/v1/survey_pb.js";
import { planSearch, runSearch, summarizeActors } from "../../control/search/actors.js";
import { mapWorkers, pageOfAssignments, summarizePools } from "../../control/search/workers.js";
import { ACTORS } from "../../domain/actors/tables.js";
import { ATESPACES } from "../../domain/atespaces/tables.js";
import { notFound } from "../../domain/objects.js";
import { QUEUE } from "../../domain/queue/tables.js";
import { ASSIGNMENTS, FLEET, WORKERS } from "../../domain/workers/tables.js";
import type { View } from "../../ledger/memory.js";
import { type Candidate, isFull } from "../../model/candidate.js";
import { parseSelector } from "../../model/labels.js";
import { present, unscoped } from "../../model/refs.js";
import { compareText } from "../../model/text.js";
import { take } from "../../store/take.js";
import { itsAtespace, itsWorker, reads } from "../access.js";
import { type Caller, visibleAtespaces } from "../caller.js";
import type { Uses } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { listOptions, rangeOf, tokenAfter } from "../paging.js";
import {
  knownValue,
  labelSelector,
  optionalDnsLabel,
  optionalSubdomain,
  unscopedRef,
} from "../validation/common.js";

const workerFilter = z
  .object({
    sandboxClass: optionalDnsLabel,
    workerNamespace: optionalDnsLabel,
    workerPool: optionalSubdomain,
    labelSelector,
    standing: knownValue(WorkerStandingSchema),
  })
  .optional();

export function surveyEndpoints({
  writer,
  queries,
  activity,
  unmetDemand,
}: Uses<"writer" | "queries" | "activity" | "unmetDemand">): Endpoint[] {
  const { method } = SurveyService;
  /** Another replica may have acknowledged a change that this one has yet to follow. */
  const current = async <Result>(read: (view: View) => Result): Promise<Result> =>
    writer.lookFrom(await queries.read((driver) => driver.head()), read);

  return [
    unary(method.summarizeFleet, reads(["controller"]), z.object({}), () =>
      current((view) => ({
        pools: summarizePools(view.index(FLEET).census.pools()),
        agentsRequired: view.index(FLEET).settings.requireAgents,
        waiting: view.index(QUEUE).counts(),
        unmetDemand: unmetDemand.read(view).map(({ sandboxClass, source, slots, cpuCores, memoryBytes }) => ({
          sandboxClass,
          source,
          amounts: { slots, cpuCores, memoryBytes },
        })),
        activity: activity
          .steps(Date.now())
          .map((step) => ({ ...step, startTime: timestampFromMs(step.startMs) })),
      })),
    ),
    unary(method.mapWorkers, reads(["controller"]), z.object({ filter: workerFilter }), ({ filter }) =>
      current((view) => mapWorkers(view.index(FLEET).select(testOf(filter)))),
    ),
    unary(
      method.findWorkers,
      reads(["controller"]),
      z.object({ filter: workerFilter, options: listOptions, startName: optionalDnsLabel }),
      async ({ filter, options, startName }) => {
        const range = rangeOf(WORKERS, "", options);
        const all = await current((view) => view.index(FLEET).select(testOf(filter)));
        const first = all.findIndex(({ name }) => name >= startName && name > (range.after?.name ?? ""));
        const wanted = first < 0 ? [] : all.slice(first, first + range.rowsMax + 1);
        const measured = wanted.map(({ name, worker }) => ({
          name,
          worker,
          body: toBinary(WorkerSchema, worker),
        }));
        const { rows, more } = take(measured, range);
        const last = more ? unscoped(present(rows.at(-1)).name) : undefined;
        return {
          workers: rows.map(({ worker }) => worker),
          nextPageToken: tokenAfter(WORKERS, "", last),
          totalWorkers: all.length,
        };
      },
    ),
    unary(
      method.findAssignments,
      reads(["controller"], itsWorker),
      z.object({ worker: unscopedRef, options: listOptions }),
      async ({ worker, options }) => {
        const range = rangeOf(ASSIGNMENTS, worker.name, options);
        const page = await current(
          (view) => view.get(WORKERS, unscoped(worker.name)) && pageOfAssignments(view, worker.name, range),
        );
        if (!page) throw notFound(WORKERS, worker);
        return {
          assignments: page.assignments,
          nextPageToken: tokenAfter(ASSIGNMENTS, worker.name, page.last),
          totalAssignments: page.total,
        };
      },
    ),
    unary(
      method.summarizeActors,
      reads(["viewer"], itsAtespace),
      z.object({ atespace: optionalDnsLabel }),
      ({ atespace }, { caller }) =>
        current((view) => ({ atespaces: summarizeActors(view, atespacesFor(view, caller, atespace)) })),
    ),
    unary(
      method.findActors,
      reads(["viewer"], itsAtespace),
      z.object({
        atespace: optionalDnsLabel,
        state: knownValue(ActorStateSchema),
        sandboxClass: optionalDnsLabel,
        labelSelector,
        name: optionalDnsLabel,
        options: listOptions,
      }),
      async ({ atespace, options, ...filter }, { caller }) => {
        const range = rangeOf(ACTORS, atespace, options);
        const search = await current((view) =>
          planSearch(view, filter, atespacesFor(view, caller, atespace), range),
        );
        const { records, last } = await queries.read((driver) => runSearch(driver, search, range.rowsMax));
        return { actors: records, nextPageToken: tokenAfter(ACTORS, atespace, last) };
      },
    ),
  ];
}

function testOf(filter: WorkerFilter | undefined): (candidate: Candidate) => boolean {
  if (!filter) return () => true;
  const { sandboxClass, workerNamespace, workerPool, standing, full } = filter;
  const labelsMatch = parseSelector(filter.labelSelector);
  return (candidate) =>
    (!sandboxClass || candidate.sandboxClass === sandboxClass) &&
    (!standing || candidate.standing === standing) &&
    (full === undefined || isFull(candidate) === full) &&
    (!workerNamespace || candidate.worker.workerNamespace === workerNamespace) &&
    (!workerPool || candidate.worker.workerPool === workerPool) &&
    (!labelsMatch || labelsMatch(candidate.worker.labels));
}

/** Those that exist, of the one that was asked for or else of all that the caller may see, in order. */
function atespacesFor(view: View, caller: Caller, asked: string): string[] {
  const names = asked ? [asked] : (visibleAtespaces(caller) ?? [...view.names(ATESPACES, "")]);
  return names.filter((name) => view.get(ATESPACES, unscoped(name))).sort(compareText);
}
