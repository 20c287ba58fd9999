import type { DescMessage, Message } from "@bufbuild/protobuf";
import { WorkerSchema } from "../../gen/ateapi/worker_pb.js";
import type { Violation } from "./refusal.js";

/** Once `Worker.sandbox_class`. Older controllers still send it, and it decides nothing. */
const OLD_CLASS_FIELD = 8;
/** A message can hold a million unknown fields, and an error has room for a few dozen. */
const FOUND_MAX = 100;

/** Finds the fields, at any depth, that a binary message has and its schema lacks. */
export function unknownFields(
  schema: DescMessage,
  message: Message,
  path = "",
  found: Violation[] = [],
): Violation[] {
  if (message.$unknown) {
    if (schema === WorkerSchema)
      message.$unknown = message.$unknown.filter(({ no }) => no !== OLD_CLASS_FIELD);
    for (const { no } of message.$unknown.slice(0, FOUND_MAX - found.length)) {
      found.push({ field: `${path}${no}`, description: `unknown field number ${no} of ${schema.typeName}` });
    }
  }
  for (const field of schema.fields) {
    if (!field.message || field.fieldKind === "map") continue;
    const value = (message as unknown as Record<string, Message | Message[] | undefined>)[field.localName];
    if (Array.isArray(value)) {
      for (const [index, item] of value.entries())
        unknownFields(field.message, item, `${path}${field.name}[${index}].`, found);
    } else if (value) {
      unknownFields(field.message, value, `${path}${field.name}.`, found);
    }
  }
  return found;
}
