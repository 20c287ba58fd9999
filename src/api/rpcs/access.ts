import { z } from "zod";
import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import { AccessService } from "../../../gen/berth/v1/access_pb.js";
import { type Entering, entranceTo, wake } from "../../control/lifecycle/enter.js";
import { ACTORS } from "../../domain/actors/tables.js";
import { TEMPLATES } from "../../domain/templates/tables.js";
import { QUEUE_SECONDS_MAX } from "../../model/duration.js";
import { environmentOf } from "../../model/environment.js";
import { GUEST_PORT } from "../../model/guest.js";
import { pathOf, present } from "../../model/refs.js";
import { Refusal } from "../../model/refusal.js";
import { rpcName } from "../../model/rpc-name.js";
import { itsActor, PUBLIC, reads, writes } from "../access.js";
import { hasRole } from "../caller.js";
import { type Endpoint, unary } from "../endpoint.js";
import { lookUp } from "../lookup.js";
import { within } from "../validation/capacity.js";
import { optionalDnsLabel, scopedRef } from "../validation/common.js";

export function accessEndpoints(context: Entering): Endpoint[] {
  const { queries } = context;
  const { method } = AccessService;
  const named = z.object({ actor: scopedRef });
  return [
    unary(
      method.enterActor,
      writes(["editor"], itsActor),
      named.extend({ port: within(0, 65535), queueSeconds: within(0, QUEUE_SECONDS_MAX) }),
      async (request, call) => {
        const actor = await wake(context, request, call);
        const [entrance, template] = await Promise.all([
          entranceTo(queries, actor, request.port || "all"),
          lookUp(queries, TEMPLATES, present(actor.actorTemplate)),
        ]);
        return { entrance, actor, interactive: template.interactive, env: environmentOf(actor, template) };
      },
    ),
    unary(
      method.enterPublicPort,
      PUBLIC,
      named.extend({ port: within(1, 65535) }),
      async ({ actor: ref, port }, call) => {
        // The same answer whether or not the actor exists, since the caller may be anyone.
        const closed = new Refusal(
          "NOT_FOUND",
          `there is no actor ${pathOf(ref)} whose port ${port} is public`,
        );
        function admit(actor: Actor | undefined): void {
          if (!actor?.publicPorts.includes(port) && !(actor?.allPortsPublic && port !== GUEST_PORT))
            throw closed;
        }
        try {
          return {
            entrance: await entranceTo(queries, await wake(context, { actor: ref, admit }, call), port),
          };
        } catch (error) {
          if (error === closed || !(error instanceof Refusal)) throw error;
          // The message may name workers, or quote the workload's output.
          throw new Refusal(error.reason, `actor ${pathOf(ref)} cannot be entered now (${error.reason})`);
        }
      },
    ),
    unary(method.openOutput, reads(["viewer"], itsActor), named, async ({ actor }) => ({
      entrance: await entranceTo(queries, await lookUp(queries, ACTORS, actor), "output"),
    })),
  ];
}

/** Tells a caller which of these endpoints it may use to change something. */
export function listActionsEndpoint(endpoints: readonly Endpoint[]): Endpoint {
  const actions = endpoints.filter(({ access }) => access.changes);
  return unary(
    AccessService.method.listActions,
    reads([]),
    z.object({ atespace: optionalDnsLabel }),
    ({ atespace }, { caller }) => ({
      subject: caller.subject,
      methods: actions
        .filter(({ access }) => access.roles.some((role) => hasRole(caller, role, atespace)))
        .map(({ method }) => rpcName(method))
        .sort(),
    }),
  );
}
