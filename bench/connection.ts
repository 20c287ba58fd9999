import {
  create,
  fromBinary,
  toBinary,
  type DescMessage,
  type DescMethodUnary,
  type MessageInitShape,
  type MessageShape,
} from "@bufbuild/protobuf";
import { Http2Client } from "./http2-client.js";

/** A gRPC message follows one byte of flags and four of length. */
const PREFIX_BYTES = 5;

/** Encodes a request as it goes on the wire. */
export function frame<I extends DescMessage>(schema: I, request: MessageInitShape<I>): Buffer {
  const message = toBinary(schema, create(schema, request));
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

/** Unary gRPC calls to one server, at a fraction of a full client's cost. */
export class Connection {
  readonly #address: string;
  readonly #client: Http2Client;

  constructor(address: string) {
    this.#address = address;
    this.#client = new Http2Client(address);
  }

  call<I extends DescMessage, O extends DescMessage>(
    method: DescMethodUnary<I, O>,
    request: MessageInitShape<I>,
  ): Promise<MessageShape<O>> {
    return this.send(method, frame(method.input, request));
  }

  /** Sends a request that is already framed. Any status but OK rejects. */
  async send<O extends DescMessage>(
    method: DescMethodUnary<DescMessage, O>,
    request: Buffer,
  ): Promise<MessageShape<O>> {
    const { headers, chunks } = await this.#client.request(
      [
        { name: ":method", value: "POST" },
        { name: ":scheme", value: "http" },
        { name: ":authority", value: this.#address },
        { name: ":path", value: `/${method.parent.typeName}/${method.name}` },
        { name: "content-type", value: "application/grpc" },
        { name: "te", value: "trailers" },
      ],
      request,
    );
    const status = headers.find(({ name }) => name === "grpc-status")?.value;
    if (status !== "0") {
      const message = headers.find(({ name }) => name === "grpc-message")?.value ?? "no message";
      throw new Error(`${method.name} got status ${status ?? "none"}: ${decodeURIComponent(message)}`);
    }
    const body = Buffer.concat(chunks);
    if (body.length < PREFIX_BYTES || body.readUInt32BE(1) !== body.length - PREFIX_BYTES) {
      throw new Error(`${method.name} did not answer with exactly one message`);
    }
    return fromBinary(method.output, body.subarray(PREFIX_BYTES));
  }

  close(): void {
    this.#client.close();
  }
}
