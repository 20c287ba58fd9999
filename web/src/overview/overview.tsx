import { Code } from "@connectrpc/connect";
import type { VNode } from "preact";
import { AtespaceTable } from "../atespaces/atespace-table.js";
import { survey } from "../data/api.js";
import { usePoll } from "../data/live.js";
import { Loaded, Section } from "../parts/section.js";
import { ActivityChart } from "./activity-chart.js";
import { Capacity } from "./capacity.js";
import { Headlines } from "./headlines.js";
import { Standings } from "./standings.js";
import { Waiting } from "./waiting.js";

export function Overview(): VNode {
  const fleet = usePoll("fleet", (options) => survey.summarizeFleet({}, options));
  const actors = usePoll("actors", (options) => survey.summarizeActors({}, options));
  const capacity = (
    <Section key="capacity" title="Capacity">
      <Loaded live={fleet}>{({ pools }) => <Capacity pools={pools} />}</Loaded>
    </Section>
  );
  const atespaces = (
    <Section key="atespaces" title="Actors by atespace">
      <Loaded live={actors}>{({ atespaces }) => <AtespaceTable atespaces={atespaces} />}</Loaded>
    </Section>
  );
  const details = fleet.data && (
    <div key="details" class="columns">
      <Section title="Workers by standing">
        <Standings pools={fleet.data.pools} />
      </Section>
      <Section title="Waiting for room">
        <Waiting waiting={fleet.data.waiting} />
      </Section>
      <Section title="Scheduling">
        <ActivityChart activity={fleet.data.activity} />
      </Section>
    </div>
  );
  const isTenant = fleet.refusal?.code === Code.PermissionDenied;
  return (
    <>
      <Headlines pools={fleet.data?.pools} atespaces={actors.data?.atespaces} />
      {isTenant ? [atespaces, capacity] : [capacity, details, atespaces]}
    </>
  );
}
