import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Entrance } from "../../gen/berth/v1/access_pb.js";
import type { BerthClient } from "../client/client.js";
import { reasonOf } from "../client/errors.js";
import { EntranceCache } from "../client/sandbox/entrance-cache.js";
import type { ActorPort } from "../model/gateway-names.js";
import { pathOf } from "../model/refs.js";
import type { HeaderChanges } from "./headers.js";
import { GatewayRefusal, lacksPolicy } from "./refusal.js";
import type { Target } from "./target.js";

/** A change to a role or to an actor's public ports takes effect on new requests within this time. */
export const ENTRANCE_AGE_MS_MAX = 10_000;
/** A route that is dropped costs one more call to the server. */
const ROUTES_MAX = 20_000;
/** A route holds its caller's credential, which may be as large as a header. */
const CREDENTIAL_BYTES_MAX = 32 * 1024 * 1024;

/** One caller's way to one port of one actor. */
export interface Route extends ActorPort {
  /** Unique to the route, and free of the credential. */
  readonly key: string;
  readonly entrances: EntranceCache<Entered>;
}

export interface Entered {
  readonly entrance?: Entrance;
  /** For each request that uses the entrance. */
  readonly headers?: HeaderChanges;
}

export interface RouteRules {
  readonly client: Pick<BerthClient, "access">;
  readonly hasPolicy: () => Promise<boolean>;
  /** Whether to refuse everyone while the server has no policy. */
  readonly needsPolicy: boolean;
}

/** Asks the server who may enter what, and remembers its answers for a short time. */
export class Routes {
  readonly #rules: RouteRules;
  readonly #routes = new LRUCache<string, Route>({ max: ROUTES_MAX, maxSize: CREDENTIAL_BYTES_MAX });

  constructor(rules: RouteRules) {
    this.#rules = rules;
  }

  to(target: Target): Route {
    const { actor, port, credential = "", suspicion } = target;
    const key = createHash("sha256")
      .update(JSON.stringify([pathOf(actor), port, credential, suspicion]))
      .digest("hex");
    let route = this.#routes.get(key);
    if (!route) {
      const entrances = new EntranceCache((signal) => this.#enter(target, signal), ENTRANCE_AGE_MS_MAX);
      route = { key, actor, port, entrances };
      this.#routes.set(key, route, { size: key.length + credential.length });
    }
    return route;
  }

  async #enter({ actor, port, credential, suspicion }: Target, signal: AbortSignal): Promise<Entered> {
    const { client, hasPolicy, needsPolicy } = this.#rules;
    // A request with a credential and nothing suspicious is treated the same with a policy and without, so the
    // server need not be asked whether it has one.
    const dependsOnPolicy = needsPolicy || credential === undefined || suspicion !== undefined;
    const noPolicy = dependsOnPolicy && !(await hasPolicy());
    if (noPolicy && needsPolicy) throw lacksPolicy();
    // No deadline, since the call is cancelled when the last request that waits for it gives up.
    const options = { signal, timeoutMs: 0 };
    // With no policy the server lets anyone in, so the gateway itself keeps web pages to the public ports.
    const mayTryAnyPort = noPolicy ? suspicion === undefined : credential !== undefined;
    if (mayTryAnyPort) {
      const headers = credential === undefined ? undefined : { authorization: credential };
      // The rest of the answer holds the actor's variables, which the gateway has no reason to keep.
      return {
        entrance: (await client.access.enterActor({ actor, port }, { ...options, headers })).entrance,
      };
    }
    try {
      return await client.access.enterPublicPort({ actor, port }, options);
    } catch (error) {
      if (!noPolicy || reasonOf(error) !== "NOT_FOUND") throw error;
      throw new GatewayRefusal(
        403,
        `the port is not public, the server has no policy, and ${suspicion ?? ""}`,
      );
    }
  }
}
