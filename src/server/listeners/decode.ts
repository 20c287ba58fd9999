import { type DescMessage, fromBinary, fromJsonString, type Message } from "@bufbuild/protobuf";
import { Refusal } from "../../model/refusal.js";
import { messageOf } from "../../model/text.js";
import { checkBinary } from "./check-binary.js";
import { checkJson } from "./check-json.js";

// Two bytes on the wire can become an object of hundreds. So a request's values are counted first, and
// only a request within the limits is decoded.

/** A decoder's complaint may quote the request, and some stock clients take only 8 KiB of trailers. */
const COMPLAINT_CHARACTERS_MAX = 300;

export function decodeBinary(schema: DescMessage, bytes: Uint8Array): Message {
  try {
    checkBinary(schema, bytes);
    return fromBinary(schema, bytes);
  } catch (error) {
    throw malformed(schema, error);
  }
}

export function decodeJson(schema: DescMessage, bytes: Uint8Array): Message {
  try {
    const text = new TextDecoder().decode(bytes);
    checkJson(schema, text);
    return fromJsonString(schema, text);
  } catch (error) {
    throw malformed(schema, error);
  }
}

export function malformed({ typeName }: DescMessage, error: unknown): Refusal {
  const complaint = messageOf(error).slice(0, COMPLAINT_CHARACTERS_MAX);
  // Cutting can split a surrogate pair, which a gRPC trailer cannot carry. Encoding replaces the half.
  return new Refusal(
    "INVALID_ARGUMENT",
    `the request is not a valid ${typeName}: ${Buffer.from(complaint).toString()}`,
  );
}
