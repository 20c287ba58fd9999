import { z } from "zod";
import { Control } from "../../../gen/ateapi/service_pb.js";
import { createAtespace, deleteAtespace } from "../../domain/atespaces/atespaces.js";
import { visibleAtespaces } from "../caller.js";
import type { ApiContext } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { listOptions, listPage } from "../paging.js";
import { atespaceSpec, deleteOptions, unscopedRef } from "../validation/common.js";
import { lookUp } from "../lookup.js";

export function atespaceEndpoints({ writer, queries }: ApiContext): Endpoint[] {
  const { method } = Control;
  const named = z.object({ atespace: unscopedRef });
  return [
    unary(method.createAtespace, z.object({ atespace: atespaceSpec }), ({ atespace }) =>
      writer.decide((ledger) => createAtespace(ledger, atespace.metadata.name)),
    ),
    unary(method.getAtespace, named, ({ atespace }) => lookUp(queries, "atespaces", atespace)),
    unary(method.listAtespaces, z.object({ options: listOptions }), async ({ options }, { caller }) => {
      const { records, nextPageToken } = await listPage(
        queries,
        "atespaces",
        "",
        options,
        visibleAtespaces(caller),
      );
      return { atespaces: records, nextPageToken };
    }),
    unary(method.deleteAtespace, named.extend({ options: deleteOptions }), ({ atespace, options }) =>
      writer.decide((ledger) => deleteAtespace(ledger, atespace, options)),
    ),
  ];
}
