import type { VNode } from "preact";
import { type Worker, WorkerState } from "../../../gen/ateapi/worker_pb.js";
import { workerClass } from "../../../src/model/sandbox-class.js";
import { describeTaint } from "../../../src/model/taints.js";
import { Actions } from "../actions/actions.js";
import { control, events, watch } from "../data/api.js";
import { useWatched } from "../data/watched.js";
import { titleText } from "../format.js";
import { Absent } from "../parts/absent.js";
import { Conditions } from "../parts/conditions.js";
import { Events } from "../parts/events.js";
import { Facts } from "../parts/facts.js";
import { Empty, Loaded, Section } from "../parts/section.js";
import { badge, chips, pairs, runtime, time } from "../parts/values.js";
import { listHref, type Query } from "../route.js";
import { Assignments } from "./assignments.js";
import { EvacuationProgress } from "./evacuation-progress.js";
import { workerActions } from "./worker-actions.js";
import { poolText, useStandings, workerMeters } from "./worker-values.js";

export function WorkerView({ name, query }: { name: string; query: Query }): VNode {
  const live = useWatched(
    name,
    (options) => watch.watchWorkers({ name }, options),
    ({ worker }) => worker,
  );
  return (
    <Loaded live={live}>
      {(watched) =>
        watched.object ? (
          <Details key={watched.object.metadata?.uid} name={name} worker={watched.object} page={query.page} />
        ) : (
          <Absent
            command={`berth create worker ${name}`}
            deleted={watched.deleted}
            ask={(options) => control.getWorker({ worker: { name } }, options)}
          />
        )
      }
    </Loaded>
  );
}

function Details({ name, worker, page }: { name: string; worker: Worker; page?: string }): VNode {
  const { metadata, status } = worker;
  const sandboxClass = workerClass(worker);
  const standingOf = useStandings();
  const standing = standingOf(worker);
  return (
    <>
      <Actions actions={workerActions(worker)} />
      {status?.evacuation && <EvacuationProgress evacuation={status.evacuation} />}
      <div class="columns">
        <Section title="Summary">
          <Facts
            facts={{
              Standing: standing && badge(standing),
              Class: sandboxClass ? (
                <a href={listHref("workers", { class: sandboxClass })}>{sandboxClass}</a>
              ) : (
                "None until it registers"
              ),
              State: status && titleText(WorkerState[status.state]) + (status.cordoned ? ", cordoned" : ""),
              Pool: (
                <a href={listHref("workers", { pool: worker.workerPool, namespace: worker.workerNamespace })}>
                  {poolText(worker)}
                </a>
              ),
              Labels: pairs(worker.labels),
              Taints: chips(worker.taints.map(describeTaint)),
              Node: worker.nodeName,
              Pod: worker.workerPod,
              Addresses: worker.ips.join(", "),
              "Snapshot store": status?.agent?.snapshotStore,
              Created: time(metadata?.createTime),
              "Created by": status?.createdBy,
              Uid: metadata?.uid,
            }}
          />
        </Section>
        <Section title="Capacity and runtimes">
          {sandboxClass && status ? (
            <Facts
              facts={{
                ...workerMeters(worker),
                Runtime: runtime(status.defaultRuntime),
                "Also restores":
                  status.restorableRuntimes.length > 0 &&
                  status.restorableRuntimes.map((each) => <div>{runtime(each)}</div>),
              }}
            />
          ) : (
            <Empty command={`berth register worker ${name} --sandbox-class gvisor --actors 8`}>
              It has not registered, so it takes no actors. Start its agent, or run
            </Empty>
          )}
        </Section>
      </div>
      <Conditions
        conditions={status?.conditions}
        none="None: no agent has attached, so Berth only books this worker's slots."
      />
      <Assignments name={name} page={page} />
      <Events
        state={standing?.slug}
        ask={(request, options) => events.listWorkerEvents({ ...request, name }, options)}
      />
    </>
  );
}
