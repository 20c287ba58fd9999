import type { VNode } from "preact";
import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import { hostOf } from "../../../src/model/actor.js";
import { pathOf } from "../../../src/model/refs.js";
import { control, watch } from "../data/api.js";
import { useWatched } from "../data/watched.js";
import { Absent } from "../parts/absent.js";
import { Conditions } from "../parts/conditions.js";
import { Facts } from "../parts/facts.js";
import { Loaded, Section } from "../parts/section.js";
import { badge, pairs, refText, runtime, size, time, workerLink } from "../parts/values.js";
import { Explanation } from "./explanation.js";
import { Output } from "./output.js";
import { phaseWord } from "./phase.js";
import { Snapshots } from "./snapshots.js";

interface Name {
  atespace: string;
  name: string;
}

export function ActorView({ atespace, name }: Name): VNode {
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
          <Details key={watched.object.metadata?.uid} actor={watched.object} {...ref} />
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

function Details({ actor, atespace, name }: Name & { actor: Actor }): VNode {
  const { metadata, status } = actor;
  const placed = status?.workerAssignment;
  return (
    <>
      <div class="columns">
        <Section title="Summary">
          <Facts
            facts={{
              State: badge(phaseWord(actor)),
              Template: refText(actor.actorTemplate),
              Worker: workerLink(hostOf(actor)),
              Address: placed?.address,
              Runtime: runtime(placed?.sandboxRuntime),
              Selector: pairs(Object.entries(actor.workerSelector?.matchLabels ?? {})),
              "Resized to": size(status?.desiredResources),
              "Warm pool": status?.warmPool,
              Claim: status?.claimId,
              Created: time(metadata?.createTime),
              Uid: metadata?.uid,
            }}
          />
        </Section>
        <Explanation phase={phaseWord(actor).slug} atespace={atespace} name={name} />
      </div>
      {status?.crash && (
        <Section title="Crash">
          <p>
            It crashed on {time(status.crash.crashTime)}
            {status.crash.worker && `, on worker ${status.crash.worker}`}. To get its newest files back, run{" "}
            <code>
              berth recover actor {name} -a {atespace}
            </code>
          </p>
          <pre tabIndex={0}>{status.crash.message}</pre>
        </Section>
      )}
      <Conditions conditions={status?.conditions} none="None." />
      <Snapshots snapshots={status?.snapshots ?? []} />
      {(placed ?? Boolean(status?.crash?.outputBytes)) && (
        <Output key={placed?.sandboxId} atespace={atespace} name={name} />
      )}
    </>
  );
}
