import type { VNode } from "preact";
import { type Condition, ConditionStatus } from "../../../gen/ateapi/common_pb.js";
import { titleText } from "../format.js";
import { Empty, Section } from "./section.js";
import { Table } from "./table.js";
import { message, time } from "./values.js";

export function Conditions({
  conditions = [],
  none,
}: {
  conditions?: readonly Condition[];
  none: string;
}): VNode {
  return (
    <Section title="Conditions">
      {conditions.length === 0 ? (
        <Empty>{none}</Empty>
      ) : (
        <Table
          label="Conditions"
          columns={["Type", "Status", "Reason", "Message", "Since"]}
          rows={conditions}
          keyOf={({ type }) => type}
        >
          {(each) => [
            each.type,
            titleText(ConditionStatus[each.status]),
            each.reason,
            message(each.message),
            time(each.time),
          ]}
        </Table>
      )}
    </Section>
  );
}
