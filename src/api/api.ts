import type { ApiContext } from "./context.js";
import type { Endpoint } from "./endpoint.js";
import { actorEndpoints } from "./handlers/actors.js";
import { atespaceEndpoints } from "./handlers/atespaces.js";
import { fleetEndpoints } from "./handlers/fleet.js";
import { templateEndpoints } from "./handlers/templates.js";
import { workerEndpoints } from "./handlers/workers.js";

/** Every RPC of `ateapi` and `berth.v1`. */
export function apiEndpoints(context: ApiContext): Endpoint[] {
  return [workerEndpoints, atespaceEndpoints, templateEndpoints, actorEndpoints, fleetEndpoints].flatMap(
    (endpoints) => endpoints(context),
  );
}
