import { isIP } from "node:net";
import type { z } from "zod";
import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import type { EgressRule } from "../../../gen/ateapi/egress_pb.js";
import type { ActorTemplate } from "../../../gen/ateapi/template_pb.js";
import { allowancesFor, everyName, withAllowances } from "../../model/egress-edits.js";
import { allowancesOf } from "../../model/egress.js";
import { refTo } from "../../model/refs.js";
import { notServed } from "./errors.js";
import type { networkRequest } from "./requests.js";
import type { Session } from "./session.js";
import { templateOf } from "./templates.js";

/** How the SDK writes "everything". */
const ALL_TRAFFIC = "0.0.0.0/0";

type NetworkRequest = Partial<z.output<typeof networkRequest>>;

/** The rules that a request asks for. Undefined means the template's. */
export function rulesFor(request: NetworkRequest, template: ActorTemplate): EgressRule[] | undefined {
  const [allowed, denied] = [request.allowOut ?? [], request.denyOut ?? []];
  const address = allowed.find((entry) => entry !== ALL_TRAFFIC && isIP(entry.replace(/\/\d+$/, "")));
  if (address)
    throw notServed(
      `the address ${address} in allowOut`,
      "allow a name, which the agent's --egress-route can point at an address",
    );
  if (denied.some((entry) => entry !== ALL_TRAFFIC))
    throw notServed("a denyOut other than all traffic", "list what is allowed in allowOut");
  const closed = allowed.length > 0 || denied.length > 0 || request.allow_internet_access === false;
  if (closed && !allowed.includes(ALL_TRAFFIC))
    return withAllowances(
      [],
      allowed.flatMap((name) => allowancesFor({ hostname: name.toLowerCase() })),
    );
  return template.egressRules.length > 0 ? undefined : everyName();
}

export async function setRules(
  { client: { control }, call }: Session,
  sandbox: Actor,
  rules: EgressRule[] | undefined,
): Promise<void> {
  const [actor, policy] = [refTo(sandbox), sandbox.status?.egressPolicy];
  if (rules && policy)
    await control.updateActorEgressPolicy({ actor, egressPolicy: { ...policy, rules } }, call);
  else if (rules) await control.createActorEgressPolicy({ actor, egressPolicy: { rules } }, call);
  else if (policy) await control.deleteActorEgressPolicy({ actor }, call);
}

export async function updateNetwork(session: Session, actor: Actor, request: NetworkRequest): Promise<void> {
  await setRules(session, actor, rulesFor(request, await templateOf(session, actor)));
}

/** The rules that hold, however they were set. */
export function describeNetwork(actor: Actor, template: ActorTemplate): object {
  const rules = actor.status?.egressPolicy?.rules ?? template.egressRules;
  const names = [...new Set(rules.flatMap(allowancesOf).map(({ hostname }) => hostname))];
  const open = names.includes("*");
  return {
    allowInternetAccess: open,
    network: {
      allowPublicTraffic: actor.allPortsPublic,
      ...(!open && { allowOut: names, denyOut: [ALL_TRAFFIC] }),
    },
  };
}
