import type { VNode } from "preact";
import type { Snapshot } from "../../../gen/ateapi/actor_pb.js";
import { SnapshotFidelity } from "../../../gen/ateapi/common_pb.js";
import { titleText } from "../format.js";
import { Empty, Section } from "../parts/section.js";
import { Table } from "../parts/table.js";
import { link, message, runtime } from "../parts/values.js";

export function Snapshots({ snapshots }: { snapshots: readonly Snapshot[] }): VNode {
  return (
    <Section title="Snapshots">
      {snapshots.length === 0 ? (
        <Empty>None.</Empty>
      ) : (
        <Table
          label="Snapshots"
          columns={["Generation", "Kind", "Holds", "Kept in", "Runtime"]}
          rows={snapshots.toReversed()}
          keyOf={({ uuid }) => uuid}
        >
          {({ generation, locality, fidelity, store, durableSnapshot, sandboxRuntime }) => [
            generation,
            locality ? "Local" : "Durable",
            titleText(SnapshotFidelity[fidelity]),
            link("workers", { name: locality }) ?? message(durableSnapshot?.object?.snapshotUri || store),
            runtime(sandboxRuntime),
          ]}
        </Table>
      )}
    </Section>
  );
}
