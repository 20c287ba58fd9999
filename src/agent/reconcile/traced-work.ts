import type { Sandbox } from "../../../gen/berth/v1/agent_pb.js";
import { pathOf } from "../../model/refs.js";
import { traced } from "../../tracing/tracing.js";

/** Gives work on a sandbox a span, in the trace of the call that asked for it. */
export function tracedWork<Result>(
  name: string,
  { id, actor, traceparent }: Sandbox,
  work: () => Promise<Result>,
): Promise<Result> {
  const attributes = { "berth.actor": actor && pathOf(actor), "berth.sandbox": id };
  return traced(name, { kind: "consumer", traceparent, attributes }, work);
}
