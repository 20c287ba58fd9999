import type { Message } from "@bufbuild/protobuf";
import { recordEvent } from "../domain/events/events.js";
import { command } from "../domain/ledger.js";
import { Refusal } from "../model/refusal.js";
import { itsActor } from "./access.js";
import type { Uses } from "./context.js";
import type { Call, Endpoint } from "./endpoint.js";

/** A refused command writes nothing, so its event is written afterwards, by a command of its own. */
export function recordingQuotaRefusals({ writer }: Uses<"writer">, endpoint: Endpoint): Endpoint {
  const { access } = endpoint;
  // Anyone may wake an actor through a public port.
  if (endpoint.kind !== "unary" || !(access.public || access.roles.includes("editor"))) return endpoint;
  return {
    ...endpoint,
    handle: (request: Message, call: Call) =>
      endpoint.handle(request, call).catch(async (error: unknown) => {
        if (error instanceof Refusal && error.reason === "QUOTA_EXCEEDED") {
          const { atespace = "", name } = (access.target ?? itsActor)(request) ?? {};
          const subject = { atespace, actor: "actor" in request ? name : undefined };
          const cause = { reason: endpoint.method.name, message: error.message };
          const record = command("record refusal", [], (ledger) =>
            recordEvent(ledger, "refused by quota", subject, cause),
          );
          // The caller must hear of the quota, whatever becomes of the event.
          await writer.run(record).catch(() => undefined);
        }
        throw error;
      }),
  };
}
