import type { ApiContext } from "./context.js";
import type { Endpoint } from "./endpoint.js";
import { actorEndpoints } from "./handlers/actors.js";
import { agentEndpoints } from "./handlers/agents.js";
import { atespaceEndpoints } from "./handlers/atespaces.js";
import { capacityEndpoints } from "./handlers/capacity.js";
import { fleetEndpoints } from "./handlers/fleet.js";
import { lifecycleEndpoints } from "./handlers/lifecycle.js";
import { logEndpoints } from "./handlers/logs.js";
import { resumeEndpoints } from "./handlers/resume.js";
import { surveyEndpoints } from "./handlers/survey.js";
import { templateEndpoints } from "./handlers/templates.js";
import { warmPoolEndpoints } from "./handlers/warm-pools.js";
import { watchEndpoints } from "./handlers/watches.js";
import { workerEndpoints } from "./handlers/workers.js";

/** Every RPC of `ateapi` and `berth.v1`. */
export function apiEndpoints(context: ApiContext): Endpoint[] {
  return [
    workerEndpoints,
    atespaceEndpoints,
    templateEndpoints,
    actorEndpoints,
    resumeEndpoints,
    lifecycleEndpoints,
    capacityEndpoints,
    warmPoolEndpoints,
    logEndpoints,
    fleetEndpoints,
    surveyEndpoints,
    agentEndpoints,
    watchEndpoints,
  ].flatMap((endpoints) => endpoints(context));
}
