import {
  type DescField,
  type DescMessage,
  type Message,
  type MessageShape,
  ScalarType,
} from "@bufbuild/protobuf";
import { WireType } from "@bufbuild/protobuf/wire";
import { FeatureSet_FieldPresence } from "@bufbuild/protobuf/wkt";
import { WireWriter } from "./wire-writer.js";

// Gives the same bytes as protobuf-es's `toBinary`, which would take a sixth of a busy server's time. It knows only
// the types of field that Berth's messages have.

type Fields = Message & Record<string, unknown>;

/** How to write one value. */
interface Value {
  readonly tag: number;
  /** A scalar's type, or a message's fields. */
  readonly type: ScalarType | readonly Field[];
}

interface Field extends Value {
  readonly name: string;
  readonly kind: "single" | "list" | "packed" | "map" | "oneof";
  /** The value that is left out. */
  readonly zero: unknown;
  /** For a member of a oneof, which is found under the oneof's name. */
  readonly case?: string;
  /** For a map. */
  readonly entry?: readonly [key: Value, value: Value];
}

const ZEROS = new Map<ScalarType, unknown>([
  [ScalarType.STRING, ""],
  [ScalarType.BOOL, false],
  [ScalarType.INT32, 0],
  [ScalarType.INT64, 0n],
  [ScalarType.DOUBLE, 0],
]);

const writer = new WireWriter();
const plans = new Map<DescMessage, Field[]>();

export function encode<Schema extends DescMessage>(schema: Schema, message: MessageShape<Schema>): Buffer {
  writer.reset();
  writeFields(planOf(schema), message);
  return writer.finish();
}

function writeFields(fields: readonly Field[], message: Fields): void {
  for (const field of fields) {
    const value = message[field.name];
    if (value !== field.zero) writeField(field, value);
  }
  if (!message.$unknown) return;
  for (const { no, wireType, data } of message.$unknown) {
    writer.varint(8 * no + wireType);
    writer.raw(data);
  }
}

function writeField(field: Field, value: unknown): void {
  switch (field.kind) {
    case "single":
      if (field.type !== ScalarType.BYTES || (value as Uint8Array).length > 0) writeTagged(field, value);
      break;
    case "oneof": {
      const chosen = value as { case?: string; value?: unknown };
      if (chosen.case === field.case) writeTagged(field, chosen.value);
      break;
    }
    case "list":
      for (const item of value as unknown[]) writeTagged(field, item);
      break;
    case "packed":
      if ((value as unknown[]).length > 0)
        nested(field, () => (value as unknown[]).forEach((item) => writeValue(field.type, item)));
      break;
    case "map":
      for (const entry of Object.entries(value as object))
        nested(field, () => field.entry?.forEach((part, index) => writeTagged(part, entry[index])));
  }
}

function nested({ tag }: Field, write: () => void): void {
  writer.varint(tag);
  const start = writer.open();
  write();
  writer.close(start);
}

function writeTagged({ tag, type }: Value, value: unknown): void {
  writer.varint(tag);
  writeValue(type, value);
}

function writeValue(type: Value["type"], value: unknown): void {
  if (type === ScalarType.STRING) writer.string(value as string);
  else if (type === ScalarType.INT32) writer.int32(value as number);
  else if (type === ScalarType.INT64) writer.int64(value as bigint);
  else if (type === ScalarType.BOOL) writer.varint(value ? 1 : 0);
  else if (type === ScalarType.DOUBLE) writer.double(value as number);
  else {
    const start = writer.open();
    if (typeof type === "object") writeFields(type, value as Fields);
    else writer.raw(value as Uint8Array);
    writer.close(start);
  }
}

function planOf(schema: DescMessage): Field[] {
  let plan = plans.get(schema);
  if (plan) return plan;
  // Listed before it is filled, since a message may hold its own kind.
  plans.set(schema, (plan = []));
  try {
    plan.push(...schema.fields.toSorted((a, b) => a.number - b.number).map(planField));
  } catch (error) {
    // An empty plan would write empty messages.
    plans.clear();
    throw error;
  }
  return plan;
}

function planField(field: DescField): Field {
  const { fieldKind, localName, number, oneof, presence } = field;
  const type = field.message ? planOf(field.message) : (field.scalar ?? ScalarType.INT32);
  const known = typeof type === "object" || type === ScalarType.BYTES || ZEROS.has(type);
  if (!known || (fieldKind === "map" && field.mapKey !== ScalarType.STRING))
    throw new Error(`the encoder does not know the type of ${field.toString()}`);

  const kind = oneof
    ? "oneof"
    : fieldKind === "map"
      ? "map"
      : fieldKind !== "list"
        ? "single"
        : field.packed
          ? "packed"
          : "list";
  const implicit =
    kind === "single" && typeof type !== "object" && presence === FeatureSet_FieldPresence.IMPLICIT;
  return {
    tag: kind === "map" || kind === "packed" ? tagOf(number, ScalarType.BYTES) : tagOf(number, type),
    type,
    name: oneof?.localName ?? localName,
    kind,
    zero: implicit ? ZEROS.get(type) : undefined,
    case: oneof && localName,
    entry:
      kind === "map"
        ? [
            { tag: tagOf(1, ScalarType.STRING), type: ScalarType.STRING },
            { tag: tagOf(2, type), type },
          ]
        : undefined,
  };
}

function tagOf(number: number, type: Value["type"]): number {
  if (type === ScalarType.DOUBLE) return 8 * number + WireType.Bit64;
  const isVarint = type === ScalarType.INT32 || type === ScalarType.INT64 || type === ScalarType.BOOL;
  return 8 * number + (isVarint ? WireType.Varint : WireType.LengthDelimited);
}
