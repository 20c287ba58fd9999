import type { BerthClient } from "../client/client.js";
import { watchActors, type WatchOptions, type WatchUpdate, watchWorkers } from "../client/watch.js";
import type { Kind, Resource } from "./kinds/kind.js";
import { workers } from "./kinds/workers.js";
import type { Terminal } from "./terminal.js";

/** A watch of workers or of actors that says when it is reconnecting, so that silence means no change. */
export function follow(
  client: BerthClient,
  terminal: Terminal,
  kind: Kind,
  options: WatchOptions & { readonly atespace: string },
): AsyncIterable<WatchUpdate<Resource>> {
  return (kind === workers ? watchWorkers : watchActors)(client, {
    ...options,
    onRetry({ rawMessage }, failures) {
      if (failures === 1) terminal.note(`the watch was cut (${rawMessage}); reconnecting`);
    },
  });
}
