import { metadataOf, unscoped } from "../../model/refs.js";
import type { Resource } from "../resource.js";
import { ATESPACES } from "./tables.js";

export const ATESPACE_RESOURCE: Resource = {
  tables: [ATESPACES],
  audit: (view) => (actor, flag) => {
    if (!view.get(ATESPACES, unscoped(metadataOf(actor).atespace))) flag("its atespace does not exist");
  },
};
