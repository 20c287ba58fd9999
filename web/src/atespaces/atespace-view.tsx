import { Code } from "@connectrpc/connect";
import type { VNode } from "preact";
import { describeTaint } from "../../../src/model/taints.js";
import { events, quotas, survey } from "../data/api.js";
import { usePoll } from "../data/live.js";
import { titleText } from "../format.js";
import { Events } from "../parts/events.js";
import { Facts } from "../parts/facts.js";
import { Empty, Loaded, Section } from "../parts/section.js";
import { chips, link } from "../parts/values.js";
import { listHref } from "../route.js";
import { AtespaceTable } from "./atespace-table.js";
import { quotaMeters } from "./quota-meters.js";
import { Usage } from "./usage.js";

const CONTENTS = ["actors", "templates", "warm-pools", "tags"] as const;

export function AtespaceView({ name: atespace }: { name: string }): VNode {
  const live = usePoll(atespace, (options) => survey.summarizeActors({ atespace }, options));
  return (
    <Loaded live={live}>
      {({ atespaces }) =>
        atespaces.length === 0 ? (
          <div class="card">
            <Empty command={`berth create atespace ${atespace}`}>
              It does not exist. An admin adds it with
            </Empty>
          </div>
        ) : (
          <>
            <nav class="toolbar" aria-label="In this atespace">
              {CONTENTS.map((list) => (
                <a href={listHref(list, { atespace })}>{titleText(list)}</a>
              ))}
            </nav>
            <Section title="Actors">
              <AtespaceTable atespaces={atespaces} />
            </Section>
            <div class="columns">
              <Quota atespace={atespace} />
              <Usage atespace={atespace} />
            </div>
            <Events
              about={["Actor", ({ actor }) => link("actors", { atespace, name: actor })]}
              ask={(request, options) => events.listActorEvents({ ...request, atespace }, options)}
            />
          </>
        )
      }
    </Loaded>
  );
}

function Quota({ atespace }: { atespace: string }): VNode {
  const live = usePoll(atespace, (options) => quotas.getQuota({ quota: { name: atespace } }, options));
  return (
    <Section title="Quota">
      {live.refusal?.code === Code.NotFound ? (
        <Empty>It has no quota, so nothing is limited.</Empty>
      ) : (
        <Loaded live={live}>
          {({ quota }) =>
            quota && (
              <Facts
                facts={{
                  ...quotaMeters(quota),
                  "May tolerate":
                    quota.allowed &&
                    (chips(quota.allowed.tolerations.map((each) => describeTaint(each) || "every taint")) ??
                      "No taint"),
                }}
              />
            )
          }
        </Loaded>
      )}
    </Section>
  );
}
