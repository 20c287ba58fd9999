import { type DescField, type DescMessage, ScalarType } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { RequestSize } from "./request-size.js";

/** What to expect of a field: its wire type and, if it is a message or a map's entry, the fields inside. */
interface Layout {
  readonly wireType: WireType;
  readonly inside?: () => Layouts;
  /** A list of numbers, which may also come as one run of bytes. */
  readonly packable?: boolean;
}

/** By field number. */
type Layouts = ReadonlyMap<number, Layout>;

const LAYOUTS = new WeakMap<DescMessage, Layouts>();

const WIRE_TYPES: Partial<Record<ScalarType, WireType>> = {
  [ScalarType.STRING]: WireType.LengthDelimited,
  [ScalarType.BYTES]: WireType.LengthDelimited,
  [ScalarType.DOUBLE]: WireType.Bit64,
  [ScalarType.FIXED64]: WireType.Bit64,
  [ScalarType.SFIXED64]: WireType.Bit64,
  [ScalarType.FLOAT]: WireType.Bit32,
  [ScalarType.FIXED32]: WireType.Bit32,
  [ScalarType.SFIXED32]: WireType.Bit32,
};

function layoutsOf(schema: DescMessage): Layouts {
  const layouts =
    LAYOUTS.get(schema) ?? new Map(schema.fields.map((field) => [field.number, layoutOf(field)]));
  LAYOUTS.set(schema, layouts);
  return layouts;
}

function layoutOf(field: DescField): Layout {
  const { message, scalar } = field;
  const value: Layout = message
    ? { wireType: WireType.LengthDelimited, inside: () => layoutsOf(message) }
    : { wireType: wireTypeOf(scalar) };
  if (field.fieldKind !== "map")
    return { ...value, packable: field.fieldKind === "list" && value.wireType !== WireType.LengthDelimited };
  const entry = new Map<number, Layout>([
    [1, { wireType: wireTypeOf(field.mapKey) }],
    [2, value],
  ]);
  return { wireType: WireType.LengthDelimited, inside: () => entry };
}

/** An enum has no scalar type. */
function wireTypeOf(scalar: ScalarType | undefined): WireType {
  return (scalar && WIRE_TYPES[scalar]) ?? WireType.Varint;
}

/**
 * Throws if a binary request is past a limit, and builds nothing. The decoder ignores a known field's wire
 * type, and lets a field run past the end of its message. Both are refused here, or it would read other
 * values than those that were counted.
 */
export function checkBinary(schema: DescMessage, bytes: Uint8Array): void {
  const reader = new BinaryReader(bytes);
  const size = new RequestSize();

  function each(length: number, read: () => void): void {
    const end = reader.pos + length;
    while (reader.pos < end) read();
    if (reader.pos !== end) throw new Error("a field runs past the end of what holds it");
  }

  function field(layouts: Layouts, depth: number): void {
    const [number, wireType] = reader.tag();
    const layout = layouts.get(number);
    if (layout?.packable && wireType === WireType.LengthDelimited) {
      each(reader.uint32(), () => skip(layout.wireType, depth));
    } else if (layout && layout.wireType !== wireType) {
      throw new Error(`field ${number} has the wrong wire type`);
    } else if (layout?.inside) {
      const inside = layout.inside();
      size.value(depth);
      size.messages(1);
      each(reader.uint32(), () => field(inside, depth + 1));
    } else {
      skip(wireType, depth);
    }
  }

  function skip(wireType: WireType, depth: number): void {
    size.value(depth);
    if (wireType !== WireType.StartGroup) reader.skip(wireType);
    else
      for (let next = reader.tag()[1]; next !== WireType.EndGroup; next = reader.tag()[1])
        skip(next, depth + 1);
  }

  each(bytes.length, () => field(layoutsOf(schema), 1));
}
