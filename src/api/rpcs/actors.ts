import { z } from "zod";
import { Control } from "../../../gen/ateapi/service_pb.js";
import { operate } from "../../control/lifecycle/operate.js";
import { createActor, updateActor } from "../../domain/actors/actors.js";
import { keyOf } from "../../model/refs.js";
import { visibleAtespaces } from "../caller.js";
import type { ApiContext } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { lookUp } from "../lookup.js";
import { listOptions, listPage } from "../paging.js";
import { actorSpec } from "../validation/actor.js";
import { optionalDnsLabel, scopedRef, updateGuard } from "../validation/common.js";

export function actorEndpoints(context: ApiContext): Endpoint[] {
  const { writer, queries } = context;
  const { method } = Control;
  return [
    unary(method.createActor, z.object({ actor: actorSpec }), ({ actor }, call) =>
      operate(context, call, {
        operation: "create",
        actor: actor.metadata,
        locate: (ledger) => createActor(ledger, actor),
        act: (_, created) => created,
      }),
    ),
    unary(method.getActor, z.object({ actor: scopedRef }), ({ actor }) => lookUp(queries, "actors", actor)),
    unary(
      method.listActors,
      z.object({ atespace: optionalDnsLabel, options: listOptions }),
      async ({ atespace, options }, { caller }) => {
        const { records, nextPageToken } = await listPage(
          queries,
          "actors",
          atespace,
          options,
          visibleAtespaces(caller),
        );
        return { actors: records, nextPageToken };
      },
    ),
    unary(
      method.updateActor,
      z.object({ actor: actorSpec.extend({ metadata: scopedRef.extend(updateGuard) }) }),
      ({ actor }) => writer.decide((ledger) => updateActor(ledger, actor), [keyOf(actor.metadata)]),
    ),
  ];
}
