import { z } from "zod";
import { Control } from "../../../gen/ateapi/service_pb.js";
import { createAtespace, deleteAtespace } from "../../domain/atespaces/atespaces.js";
import { ATESPACES } from "../../domain/atespaces/tables.js";
import { command } from "../../domain/ledger.js";
import { reads, writes } from "../access.js";
import { visibleAtespaces } from "../caller.js";
import type { Uses } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { lookUp } from "../lookup.js";
import { listOptions, listPage } from "../paging.js";
import { atespaceSpec, deleteOptions, unscopedRef } from "../validation/common.js";

export function atespaceEndpoints({ writer, queries }: Uses<"writer" | "queries">): Endpoint[] {
  const { method } = Control;
  const named = z.object({ atespace: unscopedRef });
  return [
    unary(
      method.createAtespace,
      writes(["admin"], ({ atespace }) => atespace?.metadata),
      z.object({ atespace: atespaceSpec }),
      ({ atespace }) =>
        writer.run(
          command("create atespace", [], (ledger) => createAtespace(ledger, atespace.metadata.name)),
        ),
    ),
    unary(
      method.getAtespace,
      reads(["viewer"], ({ atespace }) => ({ atespace: atespace?.name })),
      named,
      ({ atespace }) => lookUp(queries, ATESPACES, atespace),
    ),
    unary(
      method.listAtespaces,
      reads(["viewer"]),
      z.object({ options: listOptions }),
      async ({ options }, { caller }) => {
        const { records, nextPageToken } = await listPage(
          queries,
          ATESPACES,
          "",
          options,
          visibleAtespaces(caller),
        );
        return { atespaces: records, nextPageToken };
      },
    ),
    unary(
      method.deleteAtespace,
      writes(["admin"], ({ atespace }) => atespace),
      named.extend({ options: deleteOptions }),
      ({ atespace, options }) =>
        writer.run(command("delete atespace", [], (ledger) => deleteAtespace(ledger, atespace, options))),
    ),
  ];
}
