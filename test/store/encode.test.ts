import { create, type DescMessage, ScalarType, toBinary } from "@bufbuild/protobuf";
import fc from "fast-check";
import { expect, test } from "vitest";
import { ActorSchema } from "../../src/index.js";
import { encode } from "../../src/ledger/encode.js";

const SCHEMAS: DescMessage[] = Object.values(
  import.meta.glob("../../gen/{ateapi,berth,google,grpc,health}/**/*_pb.ts", { eager: true }),
)
  .flatMap((module) => Object.values(module))
  .filter((each) => each?.kind === "message");

const text = fc.oneof(
  fc.string(),
  fc.string({ unit: "binary", maxLength: 60, size: "max" }),
  fc.constant("\ud800 is half"),
);
const SCALARS = {
  [ScalarType.STRING]: text,
  [ScalarType.BYTES]: fc.uint8Array({ maxLength: 300, size: "max" }),
  [ScalarType.BOOL]: fc.boolean(),
  [ScalarType.INT32]: fc.integer(),
  [ScalarType.INT64]: fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
  // The library writes minus zero, which reads as equal to zero.
  [ScalarType.DOUBLE]: fc.double({ noNaN: true }).map((value) => value || 0),
};

function messages(schema: DescMessage, depth: number) {
  const fields = schema.fields
    .filter((field) => depth > 0 || !field.message)
    .map((field) => {
      const value = field.message
        ? messages(field.message, depth - 1)
        : SCALARS[field.scalar ?? ScalarType.INT32];
      if (field.oneof)
        return value.map((each) => [field.oneof!.localName, { case: field.localName, value: each }]);
      const whole = {
        list: fc.array(value, { maxLength: 2 }),
        map: fc.dictionary(text, value, { maxKeys: 2, noNullPrototype: true }),
      }[field.fieldKind];
      return (whole ?? value).map((each) => [field.localName, each]);
    });
  return fc
    .tuple(...fields.map((each) => fc.option(each, { freq: 3 })))
    .map((entries) => create(schema, Object.fromEntries(entries.filter(Boolean))));
}

const hex = (bytes: Uint8Array) => Buffer.from(bytes).toString("hex");

test("every message that the server sends or stores is encoded as the library encodes it", () => {
  expect(SCHEMAS.length).toBeGreaterThan(200);
  for (const schema of SCHEMAS)
    for (const message of fc.sample(messages(schema, 2), { seed: 1, numRuns: 8 }))
      expect(hex(encode(schema, message)), schema.typeName).toBe(hex(toBinary(schema, message)));
});

test.for([120, 127, 128, 16_370, 16_384, 262_130, 262_144, 2_097_152])(
  "so is a nested text of about %i bytes, and an unknown field",
  (length) => {
    for (let less = 0; less < 8; less++) {
      const actor = create(ActorSchema, {
        env: [{ name: "A", value: "x".repeat(length - less) }],
        ttlSeconds: 0,
      });
      actor.$unknown = [{ no: 5000, wireType: 0, data: Uint8Array.of(7) }];
      expect(encode(ActorSchema, actor).equals(toBinary(ActorSchema, actor))).toBe(true);
    }
  },
);

test("a number that does not fit its field is refused, and spoils no later message", () => {
  for (const fields of [{ ttlSeconds: 2 ** 31 }, { ttlSeconds: 1.5 }, { metadata: { version: 2n ** 63n } }])
    expect(() => encode(ActorSchema, create(ActorSchema, fields))).toThrow(/is not an int/);
  expect(encode(ActorSchema, create(ActorSchema))).toHaveLength(0);
});
