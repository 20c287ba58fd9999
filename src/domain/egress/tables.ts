import { SealedSecretSchema } from "../../../gen/berth/store/v1/store_pb.js";
import { memoryTable } from "../../ledger/table.js";
import { objectKey, objectTable } from "../objects.js";

export const SECRETS = {
  ...objectTable("secret", memoryTable("secrets", SealedSecretSchema, objectKey)),
  private: true,
};
