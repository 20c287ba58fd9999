import {
  create,
  type DescMessage,
  type DescMethod,
  type DescMethodBiDiStreaming,
  type DescMethodServerStreaming,
  type DescMethodUnary,
  type Message,
  type MessageInitShape,
  type MessageShape,
} from "@bufbuild/protobuf";
import type { z } from "zod";
import { validator } from "./validation/validator.js";

/** What a handler may know of a stream, whichever port it came in on. */
export interface StreamCall {
  /** Aborted when the caller leaves or the server stops. */
  readonly signal: AbortSignal;
}

export interface UnaryEndpoint {
  readonly kind: "unary";
  readonly method: DescMethod;
  readonly handle: (request: Message) => Promise<Message>;
}

export interface StreamEndpoint {
  readonly kind: "stream";
  readonly method: DescMethod;
  readonly handle: (requests: AsyncIterable<Message>, call: StreamCall) => AsyncIterable<Message>;
}

/** One RPC, ready to be put behind any transport. */
export type Endpoint = UnaryEndpoint | StreamEndpoint;

/** The request itself, typed with what its rules have shown to be there. */
type Checked<Input extends DescMessage, Rules extends z.ZodType> = MessageShape<Input> & z.output<Rules>;

export function unary<Input extends DescMessage, Output extends DescMessage, Rules extends z.ZodType>(
  method: DescMethodUnary<Input, Output>,
  rules: Rules,
  handler: (request: Checked<Input, Rules>) => MessageInitShape<Output> | Promise<MessageInitShape<Output>>,
): UnaryEndpoint {
  const validate = validator(method, rules);
  return {
    kind: "unary",
    method,
    async handle(request) {
      validate(request);
      return create(method.output, await handler(request as Checked<Input, Rules>));
    },
  };
}

/** A stream of answers to each request, of which a server-streaming call has one. */
export function streaming<Input extends DescMessage, Output extends DescMessage, Rules extends z.ZodType>(
  method: DescMethodServerStreaming<Input, Output> | DescMethodBiDiStreaming<Input, Output>,
  rules: Rules,
  handler: (
    request: Checked<Input, Rules>,
    call: StreamCall,
  ) => AsyncIterable<MessageInitShape<Output>> | Iterable<MessageInitShape<Output>>,
): StreamEndpoint {
  const validate = validator(method, rules);
  return {
    kind: "stream",
    method,
    async *handle(requests, call) {
      for await (const request of requests) {
        validate(request);
        for await (const response of handler(request as Checked<Input, Rules>, call)) {
          yield create(method.output, response);
        }
      }
    },
  };
}
