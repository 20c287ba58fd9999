import {
  create,
  type DescMessage,
  type DescMethod,
  type DescMethodServerStreaming,
  type DescMethodUnary,
  fromJsonString,
  type MessageInitShape,
  type MessageShape,
  toJsonString,
} from "@bufbuild/protobuf";
import { ByteReader, collect } from "../../guest/byte-reader.js";
import { END_OF_STREAM, envelope, readEnvelope } from "../../guest/envelope.js";
import { GuestError } from "../../guest/errors.js";
import { Fields } from "../../guest/fields.js";
import { type GuestHttp, type GuestRequest, type GuestResponse, retryOnDisconnect } from "./guest-http.js";
import { SandboxError } from "./sandbox-error.js";

// Calls to the guest. Connect's own client gives a broken connection the same codes as a refusal, and a caller
// here must tell them apart: only a break is tried again.

/** Room for the longest listing. */
const ANSWER_BYTES_MAX = 32 * 2 ** 20;
/** An event holds one read of a pipe. */
const EVENT_BYTES_MAX = 2 ** 20;
const ERROR_BYTES_MAX = 64 * 1024;
/** Well within the time that a guest may stay silent. */
const PING_SECONDS = 20;

/** The codes of the routes that carry files, whose errors have only a status. */
const CODES: Readonly<Record<number, string>> = {
  400: "invalid_argument",
  401: "unauthenticated",
  403: "permission_denied",
  404: "not_found",
  409: "already_exists",
  429: "resource_exhausted",
  507: "resource_exhausted",
};

/** Makes a call that is safe to repeat. */
export function call<In extends DescMessage, Out extends DescMessage>(
  http: GuestHttp,
  method: DescMethodUnary<In, Out>,
  input: MessageInitShape<In>,
  options: GuestRequest = {},
): Promise<MessageShape<Out>> {
  const body = Buffer.from(toJsonString(method.input, create(method.input, input)));
  const request = { ...options, body, headers: { "content-type": "application/json" } };
  return retryOnDisconnect(async () => {
    const response = await accepted(await http.send(routeOf(method), request));
    return decode(method.output, await collect(response.body, ANSWER_BYTES_MAX).catch(rethrow));
  }, options.signal);
}

export async function* stream<In extends DescMessage, Out extends DescMessage>(
  http: GuestHttp,
  method: DescMethodServerStreaming<In, Out>,
  input: MessageInitShape<In>,
  options: GuestRequest,
): AsyncGenerator<MessageShape<Out>, void> {
  const body = envelope(0, toJsonString(method.input, create(method.input, input)));
  const headers = {
    ...options.headers,
    "content-type": "application/connect+json",
    "keepalive-ping-interval": String(PING_SECONDS),
  };
  const response = await accepted(await http.send(routeOf(method), { ...options, body, headers }));
  const reader = new ByteReader(response.body);
  try {
    for (;;) {
      const { flags, json } = await readEnvelope(reader, EVENT_BYTES_MAX);
      if (flags !== END_OF_STREAM) {
        yield decode(method.output, json);
        continue;
      }
      const end = Fields.parse(json);
      // Reading to the end frees the connection for the next call.
      await reader.atEnd();
      if (end.has("error")) throw errorOf(end.object("error"), response.status);
      return;
    }
  } catch (error) {
    rethrow(error);
  } finally {
    response.close();
  }
}

/** The response, if it is a success. Otherwise this throws the guest's error. */
export async function accepted(response: GuestResponse): Promise<GuestResponse> {
  if (response.status === 200) return response;
  const failure = collect(response.body, ERROR_BYTES_MAX).then((json) =>
    errorOf(Fields.parse(json), response.status),
  );
  throw await failure.catch(rethrow);
}

/** The code that is shared with the guest throws the guest's kind of error, which callers should not meet. */
export function rethrow(error: unknown): never {
  throw error instanceof GuestError ? new SandboxError(error.code, error.message) : error;
}

function errorOf(error: Fields, status: number): SandboxError {
  const code = error.raw("code");
  const named = typeof code === "string" && /^[a-z_]{1,32}$/.test(code) ? code : CODES[status];
  return new SandboxError(named ?? "internal", error.text("message"));
}

function routeOf({ parent, name }: DescMethod): string {
  return `/${parent.typeName}/${name}`;
}

function decode<Schema extends DescMessage>(schema: Schema, json: Buffer): MessageShape<Schema> {
  try {
    return fromJsonString(schema, json.toString(), { ignoreUnknownFields: true });
  } catch (cause) {
    throw new SandboxError("internal", `the guest sent a malformed ${schema.name}`, { cause });
  }
}
