import { compileFunction } from "node:vm";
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

// Gives the same bytes as protobuf-es's `toBinary`, which would take a sixth of a busy server's time. V8 is slow to
// read fields whose names it learns only as it runs, so each type of message gets a function of its own. The source
// of that function comes from the schema alone, and never from a request.

type Encoder = (message: Message) => void;

interface Scalar {
  readonly method: keyof WireWriter;
  readonly wireType: WireType;
  /** Source to append to a value, to test that it is not the default. */
  readonly notZero: string;
}

/** Only the types that Berth's messages have. */
const SCALARS: Partial<Record<ScalarType, Scalar>> = {
  [ScalarType.STRING]: { method: "string", wireType: WireType.LengthDelimited, notZero: ' !== ""' },
  [ScalarType.BYTES]: { method: "bytes", wireType: WireType.LengthDelimited, notZero: ".length > 0" },
  [ScalarType.BOOL]: { method: "bool", wireType: WireType.Varint, notZero: " !== false" },
  [ScalarType.INT32]: { method: "int32", wireType: WireType.Varint, notZero: " !== 0" },
  [ScalarType.INT64]: { method: "int64", wireType: WireType.Varint, notZero: " !== 0n" },
  [ScalarType.DOUBLE]: { method: "double", wireType: WireType.Bit64, notZero: " !== 0" },
};

const writer = new WireWriter();
const encoders = new Map<DescMessage, Encoder>();

export function encode<Schema extends DescMessage>(schema: Schema, message: MessageShape<Schema>): Buffer {
  writer.reset();
  encoderOf(schema)(message);
  return writer.finish();
}

function encoderOf(schema: DescMessage): Encoder {
  const known = encoders.get(schema);
  if (known) return known;
  const inner: Encoder[] = [];
  const encoder = compile(schema, inner);
  // Listed before its fields' encoders are made, since a message may hold its own kind.
  encoders.set(schema, encoder);
  for (const { number, message } of schema.fields) if (message) inner[number] = encoderOf(message);
  return encoder;
}

/** The source can use `writer`, and `inner`, which holds the encoders of the message's fields by their numbers. */
function compile({ fields, typeName }: DescMessage, inner: Encoder[]): Encoder {
  const statements = fields.toSorted((a, b) => a.number - b.number).map(fieldSource);
  const source = `return function encode(message) {
    ${statements.join("\n")}
    if (message.$unknown) writer.unknown(message.$unknown);
  }`;
  const make = compileFunction(source, ["writer", "inner"], { filename: typeName });
  return (make as (writer: WireWriter, inner: Encoder[]) => Encoder)(writer, inner);
}

function fieldSource(field: DescField): string {
  const { localName, number, oneof, presence } = field;
  const value = `message.${oneof?.localName ?? localName}`;
  if (oneof) return `if (${value}.case === "${localName}") { ${valueSource(field, `${value}.value`)} }`;
  if (field.fieldKind === "map") {
    if (field.mapKey !== ScalarType.STRING) throw unknownType(field);
    const entry = `${tagSource(1)} writer.string(key); ${valueSource(field, "item", 2)}`;
    return `for (const [key, item] of Object.entries(${value})) ${withLength(number, entry)}`;
  }
  if (field.fieldKind === "list") {
    if (!field.packed) return `for (const item of ${value}) { ${valueSource(field, "item")} }`;
    const items = `for (const item of ${value}) writer.${scalarOf(field).method}(item);`;
    return `if (${value}.length > 0) ${withLength(number, items)}`;
  }
  const isSet = presence === FeatureSet_FieldPresence.IMPLICIT ? scalarOf(field).notZero : " !== undefined";
  return `if (${value}${isSet}) { ${valueSource(field, value)} }`;
}

/** One of a field's values, with its tag. In a map's entry it has another number than the field. */
function valueSource(field: DescField, value: string, number = field.number): string {
  if (field.message) return withLength(number, `inner[${field.number}](${value});`);
  const { method, wireType } = scalarOf(field);
  return `${tagSource(number, wireType)} writer.${method}(${value});`;
}

function withLength(number: number, content: string): string {
  return `{ ${tagSource(number)} const start = writer.open(); ${content} writer.close(start); }`;
}

function tagSource(number: number, wireType = WireType.LengthDelimited): string {
  return `writer.varint(${8 * number + wireType});`;
}

/** An enum has no scalar type, and is written as an int32. */
function scalarOf(field: DescField): Scalar {
  const scalar = SCALARS[field.scalar ?? ScalarType.INT32];
  if (!scalar) throw unknownType(field);
  return scalar;
}

function unknownType(field: DescField): Error {
  return new Error(`the encoder does not know the type of ${field.toString()}`);
}
