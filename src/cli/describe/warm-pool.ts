import type { BerthClient } from "../../client/client.js";
import type { Ref } from "../../model/refs.js";
import { templateText } from "../kinds/actors.js";
import { warmPools } from "../kinds/warm-pools.js";
import { conditionsSection, fieldLines, metadataFields } from "./sections.js";

export async function describePool(client: BerthClient, ref: Ref): Promise<string[]> {
  const pool = await warmPools.get(client, ref);
  const { ready = 0, starting = 0, failures = 0, conditions } = pool.status ?? {};
  return [
    ...fieldLines({
      Name: ref.name,
      Atespace: ref.atespace,
      Template: templateText(pool),
      Size: String(pool.size),
      Ready: String(ready),
      Starting: String(starting),
      "Failed rounds": String(failures),
      ...metadataFields(pool),
    }),
    ...conditionsSection(conditions),
  ];
}
