import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { MoveState, type Worker } from "../../../gen/ateapi/worker_pb.js";
import { CapacityService } from "../../../gen/berth/v1/capacity_pb.js";
import { type Ref, refTo } from "../../../src/model/refs.js";
import type { Action } from "../actions/actions.js";
import { Confirm } from "../actions/dialog.js";
import { capacity } from "../data/api.js";
import { SELDOM, usePoll } from "../data/live.js";
import { countText, numberText } from "../format.js";
import { Empty, Loaded } from "../parts/section.js";
import { Moves } from "./evacuation-progress.js";

export function workerActions(current: Worker): Action[] {
  const worker = refTo(current);
  const { cordonWorker, uncordonWorker, evacuateWorker } = CapacityService.method;
  return [
    current.status?.cordoned
      ? {
          label: "Uncordon",
          method: uncordonWorker,
          run: (options) => capacity.uncordonWorker({ worker }, options).then(() => "Uncordoned."),
        }
      : {
          label: "Cordon",
          method: cordonWorker,
          run: (options) =>
            capacity
              .cordonWorker({ worker }, options)
              .then(() => "Cordoned. Its actors stay, and it takes no more."),
        },
    {
      label: "Evacuate",
      method: evacuateWorker,
      dialog: { title: `Evacuate ${worker.name}?`, body: <Rehearsal worker={worker} /> },
      async run(options, fields) {
        await capacity.evacuateWorker({ worker, allowColdStart: fields.has("cold") }, options);
        return "The evacuation has begun.";
      },
    },
  ];
}

/** An evacuation can be confirmed only once the dry run of those very terms is shown. */
function Rehearsal({ worker }: { worker: Ref }): VNode {
  const [allowColdStart, setAllowColdStart] = useState(false);
  const live = usePoll(
    String(allowColdStart),
    (options) => capacity.evacuateWorker({ worker, allowColdStart, dryRun: true }, options),
    SELDOM,
  );
  return (
    <>
      <p>
        Its actors are suspended, and resumed on other workers. <strong>It never takes an actor again</strong>
        , unless it is deleted and created anew.
      </p>
      <label class="check">
        <input
          type="checkbox"
          name="cold"
          onChange={(event) => setAllowColdStart(event.currentTarget.checked)}
        />
        Also move actors that would lose their memory
      </label>
      <h3>Rehearsal</h3>
      <Loaded live={live}>
        {({ plan }) => {
          const blocked = plan.filter(({ state }) => state === MoveState.BLOCKED);
          return plan.length === 0 ? (
            <Empty>It has no actors to move.</Empty>
          ) : (
            <>
              <p class={blocked.length > 0 ? "warn" : undefined}>
                {countText(plan.length - blocked.length, "actor")} would leave, and{" "}
                {numberText(blocked.length)} would stay.
              </p>
              <Moves label="Rehearsal" moves={[...new Set([...blocked, ...plan])]} />
            </>
          );
        }}
      </Loaded>
      <Confirm label="Evacuate" danger disabled={live.loading || !live.data} />
    </>
  );
}
