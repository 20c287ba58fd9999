import { QuestionSchema } from "../../../gen/berth/store/v1/store_pb.js";
import { memoryTable } from "../../ledger/table.js";
import { present } from "../../model/refs.js";

/** Requests on their way to agents, by worker. */
export const AGENT_REQUESTS = memoryTable(
  "questions",
  QuestionSchema,
  ({ worker, request, search, store, measure }) => ({
    scope: worker,
    name: present(request ?? search ?? store ?? measure).id,
  }),
);
