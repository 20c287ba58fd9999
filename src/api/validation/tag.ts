import { z } from "zod";
import { TagScopeSchema } from "../../../gen/ateapi/tag_pb.js";
import { knownValue, scopedRef } from "./common.js";

export const tagFields = z.object({
  metadata: scopedRef,
  scope: knownValue(TagScopeSchema).min(1, "is required"),
  sourceActor: scopedRef,
});

export const tagSpec = tagFields.refine(
  ({ metadata, sourceActor }) => metadata.atespace === sourceActor.atespace,
  {
    path: ["sourceActor", "atespace"],
    error: "must be the tag's own",
  },
);
