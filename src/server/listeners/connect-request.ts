import type { DescMessage, Message } from "@bufbuild/protobuf";
import { Code, ConnectError } from "@connectrpc/connect";
import {
  type Compression,
  encodeEnvelope,
  pipe,
  readAllBytes,
  transformDecompressEnvelope,
  transformSplitEnvelope,
} from "@connectrpc/connect/protocol";
import { compressionBrotli, compressionGzip } from "@connectrpc/connect-node";
import { LIMITS } from "../config.js";
import { decodeBinary, decodeJson, malformed } from "./decode.js";

export const COMPRESSIONS = [compressionGzip, compressionBrotli];

/** Reads the one message in the body of a Connect or gRPC-Web call. */
export class ConnectRequest {
  /** The headers that go with `emptyBody`. */
  readonly emptyHeader: Headers;
  readonly #json: boolean;
  readonly #enveloped: boolean;
  readonly #compression: Compression | undefined;
  readonly #length: string | null;

  constructor(header: Headers) {
    const contentType = header.get("content-type")?.toLowerCase() ?? "";
    const web = contentType.startsWith("application/grpc-web");
    this.#json = /^application\/([\w-]+\+)?json/.test(contentType);
    this.#enveloped = web || contentType.startsWith("application/connect+");
    const encoding = web
      ? "grpc-encoding"
      : this.#enveloped
        ? "connect-content-encoding"
        : "content-encoding";
    this.#compression = COMPRESSIONS.find(({ name }) => name === header.get(encoding));
    this.#length = header.get("content-length");
    this.emptyHeader = new Headers(header);
    this.emptyHeader.delete("content-length");
    // An unknown encoding stays, for Connect to refuse.
    if (this.#compression) this.emptyHeader.delete("content-encoding");
  }

  /** A message with no fields, in this call's protocol. */
  get emptyBody(): Uint8Array {
    const message = Buffer.from(this.#json ? "{}" : "");
    return this.#enveloped ? encodeEnvelope(0, message) : message;
  }

  async read(schema: DescMessage, body: AsyncIterable<Uint8Array>): Promise<Message> {
    const bytes = await (this.#enveloped ? this.#unwrap(body) : this.#inflate(body)).catch(
      (thrown: unknown) => {
        const error = ConnectError.from(thrown);
        throw error.code === Code.ResourceExhausted ? error : malformed(schema, error.rawMessage);
      },
    );
    return this.#json ? decodeJson(schema, bytes) : decodeBinary(schema, bytes);
  }

  async #inflate(body: AsyncIterable<Uint8Array>): Promise<Uint8Array> {
    const bytes = await readAllBytes(body, LIMITS.messageBytes, this.#length);
    return this.#compression?.decompress(bytes, LIMITS.messageBytes) ?? bytes;
  }

  async #unwrap(body: AsyncIterable<Uint8Array>): Promise<Uint8Array> {
    const envelopes = pipe(
      body,
      transformSplitEnvelope(LIMITS.messageBytes),
      transformDecompressEnvelope(this.#compression ?? null, LIMITS.messageBytes),
    )[Symbol.asyncIterator]();
    const first = await envelopes.next();
    if (first.done || first.value.flags !== 0 || !(await envelopes.next()).done)
      throw new Error("the body must hold exactly one message");
    return first.value.data;
  }
}
