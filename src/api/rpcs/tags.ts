import { z } from "zod";
import { Control } from "../../../gen/ateapi/service_pb.js";
import type { Tag } from "../../../gen/ateapi/tag_pb.js";
import { tag as addTag } from "../../control/lifecycle/copies.js";
import type { Lifecycle } from "../../control/lifecycle/operate.js";
import { command } from "../../domain/ledger.js";
import { TAGS } from "../../domain/tags/tables.js";
import { deleteTag, updateTag } from "../../domain/tags/tags.js";
import type { Ref } from "../../model/refs.js";
import { itsAtespace, reads, writes } from "../access.js";
import { visibleAtespaces } from "../caller.js";
import type { Uses } from "../context.js";
import { type Endpoint, unary } from "../endpoint.js";
import { lookUp } from "../lookup.js";
import { listOptions, listPage } from "../paging.js";
import { deleteOptions, optionalDnsLabel, scopedRef, updateGuard } from "../validation/common.js";
import { tagFields, tagSpec } from "../validation/tag.js";

const itsTag = ({ tag }: { tag?: Ref }): Ref | undefined => tag;

export function tagEndpoints(context: Lifecycle & Uses<"queries">): Endpoint[] {
  const { writer, queries } = context;
  const { method } = Control;
  const named = z.object({ tag: scopedRef });
  const writesSpec = writes<{ tag?: Tag }>(["editor"], ({ tag }) => tag?.metadata);
  return [
    unary(method.createTag, writesSpec, z.object({ tag: tagSpec }), ({ tag }, call) =>
      addTag(context, tag, call),
    ),
    unary(method.getTag, reads(["viewer"], itsTag), named, ({ tag }) => lookUp(queries, TAGS, tag)),
    unary(
      method.listTags,
      reads(["viewer"], itsAtespace),
      z.object({ atespace: optionalDnsLabel, options: listOptions }),
      async ({ atespace, options }, { caller }) => {
        const { records, nextPageToken } = await listPage(
          queries,
          TAGS,
          atespace,
          options,
          visibleAtespaces(caller),
        );
        return { tags: records, nextPageToken };
      },
    ),
    unary(
      method.updateTag,
      writesSpec,
      z.object({ tag: tagFields.extend({ metadata: scopedRef.extend(updateGuard) }) }),
      ({ tag }) => writer.run(command("update tag", [], (ledger) => updateTag(ledger, tag))),
    ),
    unary(
      method.deleteTag,
      writes(["editor"], itsTag),
      named.extend({ options: deleteOptions }),
      ({ tag, options }) =>
        writer.run(command("delete tag", [], (ledger) => deleteTag(ledger, tag, options))),
    ),
  ];
}
