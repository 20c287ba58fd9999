import {
  create,
  fromBinary,
  toBinary,
  type DescMessage,
  type DescMethod,
  type DescMethodBiDiStreaming,
  type DescMethodUnary,
  type MessageInitShape,
  type MessageShape,
} from "@bufbuild/protobuf";
import { type ConnectOptions, Http2Client, type Send } from "./http2-client.js";

/** A gRPC message follows one byte of flags and four of length. */
const PREFIX_BYTES = 5;

/** Encodes a request as it goes on the wire. */
export function frame<I extends DescMessage>(schema: I, request: MessageInitShape<I>): Buffer {
  const message = toBinary(schema, create(schema, request));
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

/** A call that the server ended with a status other than OK. */
export class StatusError extends Error {
  constructor(
    method: DescMethod,
    private readonly status: string,
    explanation: string,
    private readonly details: string,
  ) {
    super(`${method.name} got status ${status}: ${decodeURIComponent(explanation)}`);
  }

  /** Looks for the reason in the encoded details, which spares the generator two decodings a call. */
  is(code: number, reason: string): boolean {
    return this.status === String(code) && Buffer.from(this.details, "base64").includes(reason);
  }
}

/** gRPC calls to one server, at a fraction of a full client's cost. */
export class Connection {
  readonly #scheme: string;
  readonly #address: string;
  readonly #client: Http2Client;

  constructor(address: string, options: ConnectOptions = {}) {
    this.#scheme = options.credentials ? "https" : "http";
    this.#address = address;
    this.#client = new Http2Client(address, options);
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
    const messages: Buffer[] = [];
    await new Promise<void>((resolve, reject) => {
      const send = this.#open(
        method,
        (message) => messages.push(message),
        (error) => (error ? reject(error) : resolve()),
      );
      send(request, true);
    });
    const [message] = messages;
    if (!message || messages.length > 1)
      throw new Error(`${method.name} did not answer with exactly one message`);
    return fromBinary(method.output, message);
  }

  /** Opens a stream in both directions, and returns the function that sends on it. */
  duplex<I extends DescMessage, O extends DescMessage>(
    method: DescMethodBiDiStreaming<I, O>,
    onMessage: (message: MessageShape<O>) => void,
    onEnd: (error?: Error) => void,
  ): (request: MessageInitShape<I>) => void {
    const send = this.#open(method, (message) => onMessage(fromBinary(method.output, message)), onEnd);
    return (request) => send(frame(method.input, request), false);
  }

  close(): void {
    this.#client.close();
  }

  #open(method: DescMethod, onMessage: (message: Buffer) => void, onEnd: (error?: Error) => void): Send {
    let status = "none";
    let explanation = "no message";
    let details = "";
    let unread: Buffer = Buffer.alloc(0);
    const headers = [
      { name: ":method", value: "POST" },
      { name: ":scheme", value: this.#scheme },
      { name: ":authority", value: this.#address },
      { name: ":path", value: `/${method.parent.typeName}/${method.name}` },
      { name: "content-type", value: "application/grpc" },
      { name: "te", value: "trailers" },
    ];
    return this.#client.open(headers, {
      header({ name, value }) {
        if (name === "grpc-status") status = value;
        else if (name === "grpc-message") explanation = value;
        else if (name === "grpc-status-details-bin") details = value;
      },
      data(chunk) {
        unread = unread.length === 0 ? chunk : Buffer.concat([unread, chunk]);
        while (unread.length >= PREFIX_BYTES) {
          const end = PREFIX_BYTES + unread.readUInt32BE(1);
          if (end > unread.length) return;
          onMessage(unread.subarray(PREFIX_BYTES, end));
          unread = unread.subarray(end);
        }
      },
      ended: () => onEnd(status === "0" ? undefined : new StatusError(method, status, explanation, details)),
      failed: onEnd,
    });
  }
}
