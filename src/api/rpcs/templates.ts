import { toBinary } from "@bufbuild/protobuf";
import { z } from "zod";
import { Control } from "../../../gen/ateapi/service_pb.js";
import { ActorTemplateSchema } from "../../../gen/ateapi/template_pb.js";
import { command } from "../../domain/ledger.js";
import { TEMPLATES } from "../../domain/templates/tables.js";
import { createTemplate } from "../../domain/templates/templates.js";
import { itsAtespace, reads, writes } from "../access.js";
import { visibleAtespaces } from "../caller.js";
import type { Uses } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { lookUp } from "../lookup.js";
import { listOptions, listPage } from "../paging.js";
import { deleteOptions, optionalDnsLabel, scopedRef } from "../validation/common.js";
import { templateSpec } from "../validation/template.js";
import { deleteTemplate } from "../../domain/templates/delete.js";

export function templateEndpoints({
  writer,
  queries,
  sandboxClasses,
}: Uses<"writer" | "queries" | "sandboxClasses">): Endpoint[] {
  const { method } = Control;
  const named = z.object({ actorTemplate: scopedRef });
  return [
    unary(
      method.createActorTemplate,
      writes(["editor"], ({ actorTemplate }) => actorTemplate?.metadata),
      z.object({ actorTemplate: templateSpec(sandboxClasses) }),
      ({ actorTemplate }) =>
        writer.run({
          ...command("create template", [], (ledger) => createTemplate(ledger, actorTemplate)),
          bytes: toBinary(ActorTemplateSchema, actorTemplate).length,
        }),
    ),
    unary(
      method.getActorTemplate,
      reads(["viewer"], ({ actorTemplate }) => actorTemplate),
      named,
      ({ actorTemplate }) => lookUp(queries, TEMPLATES, actorTemplate),
    ),
    unary(
      method.listActorTemplates,
      reads(["viewer"], itsAtespace),
      z.object({ atespace: optionalDnsLabel, options: listOptions }),
      async ({ atespace, options }, { caller }) => {
        const { records, nextPageToken } = await listPage(
          queries,
          TEMPLATES,
          atespace,
          options,
          visibleAtespaces(caller),
        );
        return { actorTemplates: records, nextPageToken };
      },
    ),
    unary(
      method.deleteActorTemplate,
      writes(["editor"], ({ actorTemplate }) => actorTemplate),
      named.extend({ options: deleteOptions }),
      ({ actorTemplate, options }) =>
        writer.run(
          command("delete template", [], (ledger) => deleteTemplate(ledger, actorTemplate, options)),
        ),
    ),
  ];
}
