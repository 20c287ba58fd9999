import type { VNode } from "preact";
import { type Actor, type ActorCrash, SalvageState } from "../../../gen/ateapi/actor_pb.js";
import { durableSnapshot } from "../../../src/model/actor.js";
import { conditionOf } from "../../../src/model/conditions.js";
import { refTo } from "../../../src/model/refs.js";
import { SELDOM } from "../data/live.js";
import { plainText } from "../format.js";
import { Facts } from "../parts/facts.js";
import { Section } from "../parts/section.js";
import { link, message, time } from "../parts/values.js";
import { Output, Tail } from "./output.js";

/** In a crash's message, Berth's agents put this before the last few lines of the output. */
const QUOTATION = /; its output ends: (.*)/s;

export function Crash({ actor, crash }: { actor: Actor; crash: ActorCrash }): VNode {
  const [cause, lastLines] = crash.message.split(QUOTATION);
  return (
    <Section title="Crash" tone="bad">
      <Facts
        facts={{
          Reason: conditionOf(actor, "Ready")?.reason,
          Cause: message(cause),
          Time: time(crash.crashTime),
          Worker: link("workers", { name: crash.worker }),
          Files: message(filesText(actor, crash)),
        }}
      />
      {crash.outputBytes > 0 ? (
        <Output actor={refTo(actor)} run={crash.sandboxId} pace={SELDOM} />
      ) : (
        lastLines && <Tail text={plainText(lastLines)} />
      )}
    </Section>
  );
}

function filesText(actor: Actor, { salvage }: ActorCrash): string {
  switch (salvage?.state) {
    case SalvageState.SAVED:
      return "Saved as the crash left them. Recover the actor to get them back.";
    case SalvageState.PENDING:
      return "Still on the worker, whose agent is to save them.";
    case SalvageState.FAILED:
      return `Not saved: ${salvage.message}`;
    default:
      return durableSnapshot(actor)
        ? "None were saved from this run. Recovering goes back to its last snapshot."
        : "None were saved, and it has no snapshot.";
  }
}
