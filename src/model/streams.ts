// A stream's messages are pushed through plain functions. Each layer of async generators would keep several promises
// alive from one message to the next, which with thousands of quiet streams costs more than the messages do.

/** Takes one message. If it returns a promise, the next message must wait for that. If it fails, no more come. */
export type Sink<Item> = (item: Item) => Promise<unknown> | undefined;

/** Gives its messages to a sink, and resolves after the last. It rejects if the sink fails. */
export type Source<Item> = (sink: Sink<Item>) => Promise<void>;

/** `change` may throw, which ends the stream. */
export function mapped<From, To>(source: Source<From>, change: (item: From) => To): Source<To> {
  return (sink) => source((item) => sink(change(item)));
}

export function sourceOf<Item>(items: AsyncIterable<Item> | Iterable<Item>): Source<Item> {
  return async (sink) => {
    for await (const item of items) await sink(item);
  };
}

/** Each message waits in the source until the reader asks for it. */
export function iterableOf<Item>(source: Source<Item>): AsyncIterable<Item> {
  const { readable, writable } = new TransformStream<Item, Item>();
  const writer = writable.getWriter();
  source((item) => writer.write(item))
    .then(() => writer.close())
    .catch((error: unknown) => writer.abort(error));
  return readable;
}
