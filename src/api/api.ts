import type { ApiContext } from "./context.js";
import type { Endpoint } from "./endpoint.js";
import { actorEndpoints } from "./handlers/actors.js";
import { agentEndpoints } from "./handlers/agents.js";
import { atespaceEndpoints } from "./handlers/atespaces.js";
import { fleetEndpoints } from "./handlers/fleet.js";
import { lifecycleEndpoints } from "./handlers/lifecycle.js";
import { templateEndpoints } from "./handlers/templates.js";
import { watchEndpoints } from "./handlers/watches.js";
import { workerEndpoints } from "./handlers/workers.js";

/** Every RPC of `ateapi` and `berth.v1`. */
export function apiEndpoints(context: ApiContext): Endpoint[] {
  return [
    workerEndpoints,
    atespaceEndpoints,
    templateEndpoints,
    actorEndpoints,
    lifecycleEndpoints,
    fleetEndpoints,
    agentEndpoints,
    watchEndpoints,
  ].flatMap((endpoints) => endpoints(context));
}
