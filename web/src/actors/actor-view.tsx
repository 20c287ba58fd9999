import type { VNode } from "preact";
import type { Actor, EgressRefusal } from "../../../gen/ateapi/actor_pb.js";
import { hostOf } from "../../../src/model/actor.js";
import { pathOf, type Ref, refTo } from "../../../src/model/refs.js";
import { Actions } from "../actions/actions.js";
import { control, events, watch } from "../data/api.js";
import { useWatched } from "../data/watched.js";
import { Absent } from "../parts/absent.js";
import { Conditions } from "../parts/conditions.js";
import { Events } from "../parts/events.js";
import { Facts } from "../parts/facts.js";
import { Loaded, Section } from "../parts/section.js";
import { Table } from "../parts/table.js";
import { badge, destinations, link, message, pairs, refText, runtime, size, time } from "../parts/values.js";
import { actorActions } from "./actor-actions.js";
import { Crash } from "./crash.js";
import { Explanation } from "./explanation.js";
import { LiveOutput } from "./output.js";
import { phaseWord } from "./phase.js";
import { Snapshots } from "./snapshots.js";

export function ActorView({ atespace, name }: Ref): VNode {
  const ref = { atespace, name };
  const live = useWatched(
    pathOf(ref),
    (options) => watch.watchActors(ref, options),
    ({ actor }) => actor,
  );
  return (
    <Loaded live={live}>
      {(watched) =>
        watched.object ? (
          <Details key={watched.object.metadata?.uid} actor={watched.object} />
        ) : (
          <Absent
            command={`berth create actor ${name} -a ${atespace} --template NAME`}
            deleted={watched.deleted}
            ask={(options) => control.getActor({ actor: ref }, options)}
          />
        )
      }
    </Loaded>
  );
}

function Details({ actor }: { actor: Actor }): VNode {
  const { metadata, status } = actor;
  const { atespace, name } = refTo(actor);
  const placed = status?.workerAssignment;
  const phase = phaseWord(actor);
  return (
    <>
      <Actions
        atespace={atespace}
        state={`${phase.slug} ${status?.crash?.crashTime?.seconds ?? ""}`}
        actions={actorActions(actor)}
      />
      {status?.crash && <Crash actor={actor} crash={status.crash} />}
      <div class="columns">
        <Section title="Summary">
          <Facts
            facts={{
              State: badge(phase),
              Atespace: link("atespaces", { name: atespace }),
              Template: link("templates", actor.actorTemplate),
              "From tag": refText(actor.sourceTag),
              Worker: link("workers", { name: hostOf(actor) }),
              Address: placed?.address,
              Runtime: runtime(placed?.sandboxRuntime),
              Labels: pairs(actor.labels),
              Selector: pairs(actor.workerSelector?.matchLabels),
              "Resized to": size(status?.desiredResources),
              "Own egress rules": status?.egressPolicy && destinations(status.egressPolicy.rules),
              "Warm pool": status?.warmPool,
              Claim: status?.claimId,
              Created: time(metadata?.createTime),
              Expires: time(status?.expireTime),
              Uid: metadata?.uid,
            }}
          />
        </Section>
        {!status?.crash && <Explanation actor={{ atespace, name }} phase={phase.slug} />}
      </div>
      {placed && <LiveOutput actor={{ atespace, name }} run={placed.sandboxId} />}
      <Conditions conditions={status?.conditions} none="None." />
      <EgressRefusals refusals={status?.egressRefusals ?? []} />
      <Events
        state={phase.slug}
        about={["Worker", ({ worker }) => link("workers", { name: worker })]}
        ask={(request, options) => events.listActorEvents({ ...request, atespace, name }, options)}
      />
      <Snapshots snapshots={status?.snapshots ?? []} />
    </>
  );
}

function EgressRefusals({ refusals }: { refusals: readonly EgressRefusal[] }): VNode | null {
  if (refusals.length === 0) return null;
  return (
    <Section title="Egress refusals">
      <Table
        label="Egress refusals"
        columns={["Destination", "Last refused", "Message"]}
        rows={refusals}
        keyOf={destinationOf}
      >
        {(refusal) => [destinationOf(refusal), time(refusal.time), message(refusal.message)]}
      </Table>
    </Section>
  );
}

/** A name that is refused when it is looked up has no port. */
function destinationOf({ hostname, port }: EgressRefusal): string {
  return port > 0 ? `${hostname}:${port}` : hostname;
}
