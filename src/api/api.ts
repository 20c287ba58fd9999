import type { ApiContext } from "./context.js";
import type { Endpoint } from "./endpoint.js";
import { hidingEnv } from "./hide-env.js";
import { recordingQuotaRefusals } from "./quota-refusals.js";
import { accessEndpoints, listActionsEndpoint } from "./rpcs/access.js";
import { actorEndpoints } from "./rpcs/actors.js";
import { agentEndpoints } from "./rpcs/agents.js";
import { atespaceEndpoints } from "./rpcs/atespaces.js";
import { capacityEndpoints } from "./rpcs/capacity.js";
import { egressEndpoints } from "./rpcs/egress.js";
import { eventEndpoints } from "./rpcs/events.js";
import { fleetEndpoints } from "./rpcs/fleet.js";
import { lifecycleEndpoints } from "./rpcs/lifecycle.js";
import { logEndpoints } from "./rpcs/logs.js";
import { quotaEndpoints } from "./rpcs/quotas.js";
import { secretEndpoints } from "./rpcs/secrets.js";
import { snapshotEndpoints } from "./rpcs/snapshots.js";
import { surveyEndpoints } from "./rpcs/survey.js";
import { tagEndpoints } from "./rpcs/tags.js";
import { templateEndpoints } from "./rpcs/templates.js";
import { usageEndpoints } from "./rpcs/usage.js";
import { warmPoolEndpoints } from "./rpcs/warm-pools.js";
import { watchEndpoints } from "./rpcs/watches.js";
import { workerEndpoints } from "./rpcs/workers.js";

/** Every RPC of `ateapi` and `berth.v1`. */
export function apiEndpoints(context: ApiContext): Endpoint[] {
  const all = [
    workerEndpoints,
    atespaceEndpoints,
    templateEndpoints,
    actorEndpoints,
    lifecycleEndpoints,
    capacityEndpoints,
    warmPoolEndpoints,
    accessEndpoints,
    egressEndpoints,
    secretEndpoints,
    snapshotEndpoints,
    tagEndpoints,
    quotaEndpoints,
    usageEndpoints,
    eventEndpoints,
    logEndpoints,
    fleetEndpoints,
    surveyEndpoints,
    agentEndpoints,
    watchEndpoints,
  ]
    .flatMap((endpoints) => endpoints(context))
    .map((endpoint) => recordingQuotaRefusals(context, hidingEnv(endpoint)));
  return [...all, listActionsEndpoint(all)];
}
