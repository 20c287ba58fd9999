import type { Move, Worker } from "../../gen/ateapi/worker_pb.js";
import { type Preview, previewEvacuation } from "../domain/evacuation/preview.js";
import { type Berth, command } from "../domain/ledger.js";
import type { Writer } from "../ledger/writer.js";
import type { Ref } from "../model/refs.js";

/** Runs the dry run of an evacuation, a slice in each turn of the writer. */
export async function preview(
  writer: Writer<Berth>,
  ref: Ref,
  allowColdStart: boolean,
  earlier?: Preview,
): Promise<{ worker: Worker; plan: Move[] }> {
  const next = await writer.run(
    command("preview evacuation", [], (ledger) => previewEvacuation(ledger, ref, allowColdStart, earlier)),
  );
  return next.unseen.length > 0
    ? preview(writer, ref, allowColdStart, next)
    : { worker: next.worker, plan: [...next.plan] };
}
