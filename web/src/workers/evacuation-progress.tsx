import type { VNode } from "preact";
import { type Evacuation, EvacuationState, type Move, MoveState } from "../../../gen/ateapi/worker_pb.js";
import { numberText, titleText } from "../format.js";
import { Facts } from "../parts/facts.js";
import { Section } from "../parts/section.js";
import { Table } from "../parts/table.js";
import { link, message, refText, time } from "../parts/values.js";

export function EvacuationProgress({ evacuation }: { evacuation: Evacuation }): VNode {
  const { state, moved, remaining, startTime, allowColdStart, moves, movedWithLoss, losses } = evacuation;
  return (
    <Section title="Evacuation">
      <Facts
        facts={{
          State: titleText(EvacuationState[state]),
          Actors: `${numberText(moved)} moved, ${numberText(remaining)} remaining`,
          "Lost memory": movedWithLoss > 0 && (
            <span class="warn">{numberText(movedWithLoss)} of those that moved</span>
          ),
          Started: time(startTime),
          "Cold starts": allowColdStart && "Allowed",
        }}
      />
      {moves.length + losses.length > 0 && <Moves label="Moves" moves={[...moves, ...losses]} />}
    </Section>
  );
}

export function Moves({ label, moves }: { label: string; moves: readonly Move[] }): VNode {
  return (
    <Table
      label={label}
      columns={["Actor", "Move", "To", "Message"]}
      rows={moves}
      keyOf={({ actor }) => refText(actor)}
    >
      {(move) => [
        link("actors", move.actor),
        titleText(MoveState[move.state]),
        link("workers", { name: move.worker }),
        message(move.message),
      ]}
    </Table>
  );
}
