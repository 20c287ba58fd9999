import { TagSchema } from "../../../gen/ateapi/tag_pb.js";
import { memoryTable } from "../../ledger/table.js";
import { objectKey, objectTable } from "../objects.js";

export const TAGS = objectTable("tag", memoryTable("tags", TagSchema, objectKey));
