import type { VNode } from "preact";
import type { WaitingSummary } from "../../../gen/berth/v1/survey_pb.js";
import { numberText } from "../format.js";
import { Empty } from "../parts/section.js";
import { Table } from "../parts/table.js";
import { listHref } from "../route.js";
import { reasonText } from "../words.js";

export function Waiting({ waiting }: { waiting: readonly WaitingSummary[] }): VNode {
  if (waiting.length === 0) return <Empty>No actor is waiting.</Empty>;
  return (
    <Table
      label="Waiting for room"
      columns={["Class", "Reason", "Actors"]}
      rows={waiting}
      keyOf={(row) => `${row.sandboxClass} ${row.reason}`}
    >
      {({ sandboxClass, reason, actors }) => [
        <a href={listHref("actors", { state: "waiting", class: sandboxClass })}>{sandboxClass}</a>,
        reasonText(reason),
        numberText(actors),
      ]}
    </Table>
  );
}
