import { type Atespace, AtespaceSchema } from "../../../gen/ateapi/atespace_pb.js";
import { listPages } from "../../client/pages.js";
import type { Kind } from "./kind.js";

export const atespaces: Kind<Atespace> = {
  name: "atespace",
  plural: "atespaces",
  scoped: false,
  schema: AtespaceSchema,
  listKey: "atespaces",
  columns: [],
  get: ({ control }, atespace) => control.getAtespace({ atespace }),
  async *list({ control }) {
    for await (const page of listPages(control.listAtespaces, {})) yield page.atespaces;
  },
  create: ({ control }, atespace) => control.createAtespace({ atespace }),
  delete: ({ control }, atespace) => control.deleteAtespace({ atespace }),
};
