import type { VNode } from "preact";
import { type Evacuation, EvacuationState, MoveState } from "../../../gen/ateapi/worker_pb.js";
import { numberText, titleText } from "../format.js";
import { Facts } from "../parts/facts.js";
import { Section } from "../parts/section.js";
import { Table } from "../parts/table.js";
import { actorLink, refText, time, workerLink } from "../parts/values.js";

export function EvacuationProgress({ evacuation }: { evacuation: Evacuation }): VNode {
  const { state, moved, remaining, startTime, allowColdStart, moves } = evacuation;
  return (
    <Section title="Evacuation">
      <Facts
        facts={{
          State: titleText(EvacuationState[state]),
          Actors: `${numberText(moved)} moved, ${numberText(remaining)} remaining`,
          Started: time(startTime),
          "Cold starts": allowColdStart && "Allowed",
        }}
      />
      {moves.length > 0 && (
        <Table
          label="Moves"
          columns={["Actor", "Move", "To", "Message"]}
          rows={moves}
          keyOf={({ actor }) => refText(actor)}
        >
          {(move) => [
            actorLink(move.actor),
            titleText(MoveState[move.state]),
            workerLink(move.worker),
            move.message && <span class="message">{move.message}</span>,
          ]}
        </Table>
      )}
    </Section>
  );
}
