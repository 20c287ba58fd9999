import {
  type DescEnum,
  type DescField,
  type DescMessage,
  fromJson,
  type JsonObject,
  type JsonValue,
  ScalarType,
} from "@bufbuild/protobuf";
import { strictTime } from "../../model/text.js";
import { Null, type Path } from "../../model/yaml/value.js";
import { oneOf } from "../usage.js";

export type Complain = (path: Path, message: string) => void;

/**
 * Turns a parsed document into a message's protobuf JSON form. The protobuf library stops at the first
 * fault and does not say where it is; this complains of each, by its path, and leaves it out.
 */
export function decodeMessage(
  schema: DescMessage,
  value: unknown,
  path: Path,
  complain: Complain,
): JsonObject {
  const json: JsonObject = {};
  const seen = new Set<DescField>();
  for (const [key, item] of entriesOf(value, path, complain)) {
    const at = [...path, key];
    const field = schema.fields.find(({ name, jsonName }) => key === jsonName || key === name);
    if (!field) complain(at, `unknown key. ${hintFor(schema, key)}`);
    else if (seen.has(field)) complain(at, `is given twice, as ${field.jsonName} and as ${field.name}`);
    else if (!isAbsent(field, item)) json[field.jsonName] = decodeField(field, item, at, complain);
    if (field) seen.add(field);
  }
  return json;
}

/** A null leaves a field out. The `value` of a variable or a taint is free text, though, and is taken as written. */
function isAbsent(field: DescField, item: unknown): boolean {
  return item instanceof Null && field.name !== "value";
}

function decodeField(field: DescField, value: unknown, path: Path, complain: Complain): JsonValue {
  if (field.fieldKind === "list") {
    if (Array.isArray(value))
      return value.map((item, index) => decodeItem(field, item, [...path, index], complain));
    complain(path, "must be a list");
    return null;
  }
  if (field.fieldKind !== "map") return decodeItem(field, value, path, complain);
  return Object.fromEntries(
    entriesOf(value, path, complain).map(([key, item]) => {
      // The protobuf library would drop this one without a word.
      if (key === "__proto__") complain([...path, key], "is not a valid key");
      return [key, decodeItem(field, item, [...path, key], complain)];
    }),
  );
}

function decodeItem(field: DescField, written: unknown, path: Path, complain: Complain): JsonValue {
  const value = written instanceof Null ? written.text : written;
  const isTime = field.message?.typeName === "google.protobuf.Timestamp";
  if (field.message && !isTime) return decodeMessage(field.message, value, path, complain);
  if (typeof value !== "string") {
    complain(path, "must be a single value; quote text that starts with [ or {, or holds a colon");
    return null;
  }
  if (field.scalar === ScalarType.STRING) return value;
  if (field.scalar === ScalarType.BOOL) {
    if (!/^(true|false)$/i.test(value)) complain(path, "must be true or false");
    return value.toLowerCase() === "true";
  }
  if (field.enum) return decodeEnum(field.enum, value, path, complain);
  const strict = isTime ? strictTime(value) : plainInteger(value);
  if (!accepts(field, strict)) {
    complain(
      path,
      isTime ? "must be a time such as 2030-01-31T12:00:00Z" : "must be a whole number, and in range",
    );
  }
  return strict;
}

/** Programs write a whole number as `12.0` or `1.2e1` too. `1.000` is left to be refused: it may mean a thousand. */
function plainInteger(text: string): string {
  const isFloat = /^\d+(\.0|(\.\d+)?e\+?\d+)$/i.test(text);
  return isFloat && Number.isSafeInteger(Number(text)) ? String(Number(text)) : text;
}

function decodeEnum(schema: DescEnum, text: string, path: Path, complain: Complain): JsonValue {
  const found = schema.values.find(
    ({ name, localName, number }) =>
      [name, localName].includes(text.toUpperCase()) || String(number) === text,
  );
  if (!found) complain(path, `must be ${oneOf(schema.values.slice(1).map(({ name }) => name))}`);
  return found?.name ?? null;
}

function accepts(field: DescField, text: string): boolean {
  try {
    fromJson(field.parent, { [field.jsonName]: field.fieldKind === "list" ? [text] : text });
    return true;
  } catch {
    return false;
  }
}

function entriesOf(value: unknown, path: Path, complain: Complain): [string, unknown][] {
  if (value instanceof Map) return [...(value as Map<string, unknown>)];
  const lacksSpace = typeof value === "string" && /:[^ ]/.test(value);
  complain(
    path,
    `must be a mapping of keys to values${lacksSpace ? ": put a plain space after each colon" : ""}`,
  );
  return [];
}

function hintFor(schema: DescMessage, key: string): string {
  const keys = schema.fields.map(({ jsonName }) => jsonName);
  const plain = (word: string) => word.toLowerCase().replace(/[-_]/g, "");
  const near = keys.find((candidate) => isLikelyTypo(plain(candidate), plain(key)));
  if (near) return `Did you mean ${near}?`;
  if (schema.typeName === "ateapi.Worker" && plain(key) === "sandboxclass") {
    return "A worker gets its class when it registers: see 'berth register --help'.";
  }
  return keys.length > 0 ? `${schema.name} takes ${oneOf(keys)}.` : `${schema.name} takes no keys: write {}.`;
}

/** Whether the words differ in at most two neighbouring letters, which covers most typing mistakes. */
function isLikelyTypo(a: string, b: string): boolean {
  const shorter = Math.min(a.length, b.length);
  let same = 0;
  while (same < shorter && a[same] === b[same]) same++;
  for (let end = 1; same < shorter && a.at(-end) === b.at(-end); end++) same++;
  return same >= 2 && Math.max(a.length, b.length) - same <= 2;
}
