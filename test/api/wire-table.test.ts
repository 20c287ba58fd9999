import { readFileSync } from "node:fs";
import { createRegistry, ScalarType } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { Control, file_ateapi_service } from "../../src/index.js";

/** Every name, number and type of the Substrate revision that Berth is compatible with. */
const table = JSON.parse(readFileSync(new URL("../fixtures/ateapi-wire.json", import.meta.url), "utf8"));

/** Berth numbers its own additions from here. */
const FIRST_OWN_FIELD = 1000;

const filesFrom = (file) => [file, ...file.dependencies.flatMap(filesFrom)];
const registry = createRegistry(...filesFrom(file_ateapi_service));

const objectOf = (items, value) => Object.fromEntries(items.map((item) => [item.name, value(item)]));
const scalarName = (scalar) => ScalarType[scalar].toLowerCase();

function typeOf(field) {
  const named = field.message ?? field.enum;
  const element = named ? named.typeName.replace(`${table.package}.`, "") : scalarName(field.scalar);
  if (field.fieldKind === "map") return `map<${scalarName(field.mapKey)},${element}>`;
  return field.fieldKind === "list" ? `repeated ${element}` : element;
}

test("the services have exactly the table's methods, all unary", () => {
  const { services } = Control.file;
  const signatures = ({ methods }) => objectOf(methods, ({ input, output }) => [input.name, output.name]);
  expect(Control.file.proto.package).toBe(table.package);
  expect(objectOf(services, signatures)).toEqual(table.services);
  expect(new Set(services.flatMap(({ methods }) => methods.map((m) => m.methodKind)))).toEqual(
    new Set(["unary"]),
  );
});

test("each message has exactly the table's fields below 1000", () => {
  const actual = Object.keys(table.messages).map((name) => {
    const fields = registry
      .getMessage(`ateapi.${name}`)
      .fields.filter(({ number }) => number < FIRST_OWN_FIELD);
    return [name, objectOf(fields, (field) => [field.number, typeOf(field)])];
  });
  expect(Object.fromEntries(actual)).toEqual(table.messages);
});

test("each enum has exactly the table's values", () => {
  const enums = Object.keys(table.enums).map((name) => registry.getEnum(`ateapi.${name}`));
  expect(objectOf(enums, ({ values }) => objectOf(values, ({ number }) => number))).toEqual(table.enums);
});

test.for(Object.entries(table.reserved))(
  "%s keeps its retired field reserved",
  ([message, [number, name]]) => {
    expect(registry.getMessage(`ateapi.${message}`).proto).toMatchObject({
      reservedRange: [{ start: number, end: number + 1 }],
      reservedName: [name],
    });
  },
);
