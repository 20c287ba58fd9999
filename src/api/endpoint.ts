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
import { mapped, type Source, sourceOf } from "../model/streams.js";
import type { Access } from "./access.js";
import type { Caller } from "./caller.js";
import { validator } from "./validation/validator.js";

/** What a handler may know of a call, whichever port it came in on. */
export interface Call {
  /** Aborted when the caller leaves. A stream's is also aborted when it ends for any other reason. */
  readonly signal: AbortSignal;
  readonly caller: Caller;
}

export interface UnaryEndpoint<Context = Call> {
  readonly kind: "unary";
  readonly method: DescMethod;
  readonly access: Access;
  readonly handle: (request: Message, call: Context) => Promise<Message>;
}

export interface StreamEndpoint<Context = Call> {
  readonly kind: "stream";
  readonly method: DescMethod;
  readonly access: Access;
  readonly handle: (requests: Source<Message>, call: Context) => Source<Message>;
}

/** One RPC, ready to be put behind any transport. */
export type Endpoint<Context = Call, StreamContext = Context> =
  UnaryEndpoint<Context> | StreamEndpoint<StreamContext>;

/** The request itself, typed with what its rules have shown to be there. */
type Checked<Input extends DescMessage, Rules extends z.ZodType> = MessageShape<Input> & z.output<Rules>;

/** An RPC's facts stand together: who may call it, whether it changes anything, what it accepts, and what it does. */
export function unary<Input extends DescMessage, Output extends DescMessage, Rules extends z.ZodType>(
  method: DescMethodUnary<Input, Output>,
  access: Access<MessageShape<NoInfer<Input>>>,
  rules: Rules,
  handler: (
    request: Checked<Input, Rules>,
    call: Call,
  ) => MessageInitShape<Output> | Promise<MessageInitShape<Output>>,
): UnaryEndpoint {
  const validate = validator(method, rules);
  return {
    kind: "unary",
    method,
    access: access as Access,
    async handle(request, call) {
      validate(request);
      return create(method.output, await handler(request as Checked<Input, Rules>, call));
    },
  };
}

/** A stream of answers to each request, of which a server-streaming call has one. */
export function streaming<Input extends DescMessage, Output extends DescMessage, Rules extends z.ZodType>(
  method: DescMethodServerStreaming<Input, Output> | DescMethodBiDiStreaming<Input, Output>,
  access: Access<MessageShape<NoInfer<Input>>>,
  rules: Rules,
  handler: (
    request: Checked<Input, Rules>,
    call: Call,
  ) => AsyncIterable<MessageInitShape<Output>> | Iterable<MessageInitShape<Output>>,
): StreamEndpoint {
  return duplex(
    method,
    access,
    rules,
    (requests, call) => (send) => requests((request) => sourceOf(handler(request, call))(send)),
  );
}

/** A stream in each direction, each at its own pace. */
export function duplex<Input extends DescMessage, Output extends DescMessage, Rules extends z.ZodType>(
  method: DescMethodServerStreaming<Input, Output> | DescMethodBiDiStreaming<Input, Output>,
  access: Access<MessageShape<NoInfer<Input>>>,
  rules: Rules,
  handler: (requests: Source<Checked<Input, Rules>>, call: Call) => Source<MessageInitShape<Output>>,
): StreamEndpoint {
  const validate = validator(method, rules);
  function checked(request: Message): Checked<Input, Rules> {
    validate(request);
    return request as Checked<Input, Rules>;
  }
  return {
    kind: "stream",
    method,
    access: access as Access,
    handle: (requests, call) =>
      mapped(handler(mapped(requests, checked), call), (response) => create(method.output, response)),
  };
}
