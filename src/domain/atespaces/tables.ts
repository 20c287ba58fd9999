import { AtespaceSchema } from "../../../gen/ateapi/atespace_pb.js";
import { memoryTable } from "../../ledger/table.js";
import { objectKey, objectTable } from "../objects.js";

export const ATESPACES = objectTable("atespace", memoryTable("atespaces", AtespaceSchema, objectKey));
