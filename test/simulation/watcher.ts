import { Code, ConnectError } from "@connectrpc/connect";
import type { Actor } from "../../gen/ateapi/actor_pb.js";
import { WatchEvent } from "../../gen/berth/v1/watch_pb.js";
import { pass } from "./chance.js";
import type { Journal } from "./journal.js";
import type { Route } from "./network.js";

const RETRY_MS = 500;

/** Keeps a copy of the actors from a watch alone, resuming from its bookmark as a client should. */
export class Watcher {
  /** By uid. */
  readonly actors = new Map<string, Actor>();
  #bookmark = "";

  constructor(
    readonly route: Route,
    private readonly journal: Journal,
  ) {
    void this.#run();
  }

  async #run() {
    for (;;) {
      await this.#watch().catch((error: unknown) => {
        if (ConnectError.from(error).code !== Code.OutOfRange) return;
        this.journal.note("bookmark expired");
        this.#bookmark = "";
      });
      await pass(RETRY_MS);
    }
  }

  async #watch() {
    if (!this.#bookmark) this.actors.clear();
    for await (const { event, actor, bookmark } of this.route.client.watch.watchActors({
      bookmark: this.#bookmark,
    })) {
      this.#bookmark = bookmark || this.#bookmark;
      if (!actor) continue;
      const { uid, name, version } = actor.metadata!;
      if (event === WatchEvent.DELETED) {
        this.actors.delete(uid);
        continue;
      }
      if (version <= (this.actors.get(uid)?.metadata!.version ?? 0n))
        this.journal.violation(`a watch sent version ${version} of ${name} twice, or out of order`);
      this.actors.set(uid, actor);
    }
  }
}
