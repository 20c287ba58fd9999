import type { MessageInitShape } from "@bufbuild/protobuf";
import type { StoreReport, StoreRequestSchema } from "../../../gen/berth/v1/agent_pb.js";
import { EXTENSION_MS_MAX } from "../../domain/actors/operations.js";
import { askStore } from "../../domain/agents/requests.js";
import { command } from "../../domain/ledger.js";
import { Refusal } from "../../model/refusal.js";
import type { ControlPlane } from "../control-plane.js";

export type StoreQuestion = Omit<MessageInitShape<typeof StoreRequestSchema>, "$typeName">;

/** Has a worker's agent list its snapshot store, or remove from it. */
export async function askStoreOf(
  { writer, answers }: Pick<ControlPlane, "writer" | "answers">,
  worker: string,
  request: StoreQuestion,
  signal: AbortSignal,
): Promise<StoreReport> {
  signal.throwIfAborted();
  const report = await answers.expecting(EXTENSION_MS_MAX, signal, async (id, answered) => {
    await writer.run(command("ask store", [], (ledger) => askStore(ledger, worker, { ...request, id })));
    return (await answered)?.listed;
  });
  if (report && !report.error) return report;
  throw new Refusal(
    "OPERATION_FAILED",
    `worker ${worker} could not use its snapshot store (${report?.error ?? "it did not answer in time"}); retry`,
  );
}
