import { toBinary } from "@bufbuild/protobuf";
import { z } from "zod";
import { Control } from "../../../gen/ateapi/service_pb.js";
import { ActorTemplateSchema } from "../../../gen/ateapi/template_pb.js";
import { createTemplate, deleteTemplate } from "../../domain/templates/templates.js";
import { visibleAtespaces } from "../caller.js";
import type { ApiContext } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { listOptions, listPage } from "../paging.js";
import { deleteOptions, optionalDnsLabel, scopedRef } from "../validation/common.js";
import { templateSpec } from "../validation/template.js";
import { lookUp } from "../lookup.js";

export function templateEndpoints({ writer, queries, sandboxClasses }: ApiContext): Endpoint[] {
  const { method } = Control;
  const named = z.object({ actorTemplate: scopedRef });
  return [
    unary(
      method.createActorTemplate,
      z.object({ actorTemplate: templateSpec(sandboxClasses) }),
      ({ actorTemplate }) =>
        writer.decide(
          (ledger) => createTemplate(ledger, actorTemplate),
          [],
          toBinary(ActorTemplateSchema, actorTemplate).length,
        ),
    ),
    unary(method.getActorTemplate, named, ({ actorTemplate }) => lookUp(queries, "templates", actorTemplate)),
    unary(
      method.listActorTemplates,
      z.object({ atespace: optionalDnsLabel, options: listOptions }),
      async ({ atespace, options }, { caller }) => {
        const { records, nextPageToken } = await listPage(
          queries,
          "templates",
          atespace,
          options,
          visibleAtespaces(caller),
        );
        return { actorTemplates: records, nextPageToken };
      },
    ),
    unary(
      method.deleteActorTemplate,
      named.extend({ options: deleteOptions }),
      ({ actorTemplate, options }) =>
        writer.decide((ledger) => deleteTemplate(ledger, actorTemplate, options)),
    ),
  ];
}
