import { type DescField, type DescMessage, ScalarType } from "@bufbuild/protobuf";
import { RequestSize } from "./request-size.js";

/** Reading an integer takes more than linear time, and 64 bits need 20 digits. */
const NUMBER_CHARACTERS_MAX = 1000;

/** Throws if a JSON request is past a limit, before any message is built from it. */
export function checkJson(schema: DescMessage, text: string): void {
  const size = new RequestSize();
  countValues(text, size);
  const json: unknown = JSON.parse(text);
  if (isObject(json)) checkMessage(schema, json, size);
}

/** Every value but the outermost follows a comma or an opening bracket. `JSON.parse` checks the syntax later. */
function countValues(text: string, size: RequestSize): void {
  let depth = 0;
  for (let index = 0; index < text.length; index++) {
    switch (text.charAt(index)) {
      case '"':
        for (index++; index < text.length && text[index] !== '"'; index++) if (text[index] === "\\") index++;
        break;
      case "{":
      case "[":
        size.value(++depth);
        break;
      case ",":
        size.value(depth);
        break;
      case "}":
      case "]":
        depth--;
    }
  }
}

/** The decoder parses the text again, so an object that has no place in the schema is refused here already. */
function checkMessage(schema: DescMessage, json: Record<string, unknown>, size: RequestSize): void {
  for (const key in json) {
    const field = schema.fields.find(({ name, jsonName }) => key === name || key === jsonName);
    if (!field) throw new Error(`key ${JSON.stringify(key)} is unknown in ${schema.typeName}`);
    for (const value of valuesOf(field, json[key], size)) checkValue(field, value, size);
  }
}

function valuesOf({ fieldKind }: DescField, json: unknown, size: RequestSize): unknown[] {
  if (fieldKind === "list" && Array.isArray(json)) return json;
  if (fieldKind !== "map" || !isObject(json)) return [json];
  size.messages(Object.keys(json).length);
  return Object.values(json);
}

function checkValue({ name, message, scalar }: DescField, json: unknown, size: RequestSize): void {
  if (isObject(json)) {
    if (!message) throw new Error(`${name} has the wrong type`);
    size.messages(1);
    checkMessage(message, json, size);
  } else if (typeof json === "string" && json.length > NUMBER_CHARACTERS_MAX) {
    if (scalar && scalar !== ScalarType.STRING && scalar !== ScalarType.BYTES)
      throw new Error(`${name} is too long to be a number`);
  }
}

function isObject(json: unknown): json is Record<string, unknown> {
  return typeof json === "object" && json !== null;
}
