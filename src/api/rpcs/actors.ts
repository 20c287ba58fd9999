import { z } from "zod";
import type { Actor } from "../../../gen/ateapi/actor_pb.js";
import { Control } from "../../../gen/ateapi/service_pb.js";
import type { Lifecycle } from "../../control/lifecycle/operate.js";
import { add } from "../../control/lifecycle/verbs.js";
import { updateActor } from "../../domain/actors/actors.js";
import { actorRow, ACTORS } from "../../domain/actors/tables.js";
import { command } from "../../domain/ledger.js";
import { itsActor, itsAtespace, reads, writes } from "../access.js";
import { visibleAtespaces } from "../caller.js";
import type { Uses } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { lookUp } from "../lookup.js";
import { listOptions, listPage } from "../paging.js";
import { actorFields, actorSettings, actorSpec } from "../validation/actor.js";
import { labelSelector, optionalDnsLabel, scopedRef, updateGuard } from "../validation/common.js";
import { configureActor } from "../../domain/actors/settings.js";
import { find } from "../../domain/objects.js";
import { parseSelector } from "../../model/labels.js";
import { SettingsService } from "../../../gen/berth/v1/settings_pb.js";

export function actorEndpoints(context: Lifecycle & Uses<"queries">): Endpoint[] {
  const { writer, queries } = context;
  const { method } = Control;
  const writesSpec = writes<{ actor?: Actor }>(
    ["editor"],
    ({ actor }) => actor?.metadata,
    ({ actor }) => actor?.actorTemplate,
  );
  return [
    unary(method.createActor, writesSpec, z.object({ actor: actorSpec }), ({ actor }, call) =>
      add(context, actor, call),
    ),
    unary(method.getActor, reads(["viewer"], itsActor), z.object({ actor: scopedRef }), ({ actor }) =>
      lookUp(queries, ACTORS, actor),
    ),
    unary(
      method.listActors,
      reads(["viewer"], itsAtespace),
      z.object({ atespace: optionalDnsLabel, options: listOptions, labelSelector }),
      async ({ atespace, options, labelSelector: terms }, { caller }) => {
        const { records, nextPageToken } = await listPage(
          queries,
          ACTORS,
          atespace,
          options,
          visibleAtespaces(caller),
        );
        const matches = parseSelector(terms);
        return { actors: matches ? records.filter(({ labels }) => matches(labels)) : records, nextPageToken };
      },
    ),
    unary(
      method.updateActor,
      writesSpec,
      z.object({ actor: actorFields.extend({ metadata: scopedRef.extend(updateGuard) }) }),
      ({ actor }) =>
        writer.run(
          command("update actor", [actorRow(actor.metadata)], (ledger) => updateActor(ledger, actor)),
        ),
    ),
    unary(
      SettingsService.method.configureActor,
      writes(["editor"], itsActor),
      z.object({ actor: scopedRef, settings: actorSettings }),
      ({ actor, settings }) =>
        writer.run(
          command("configure actor", [actorRow(actor)], (ledger) => ({
            actor: configureActor(ledger, find(ledger, ACTORS, actor), settings),
          })),
        ),
    ),
  ];
}
