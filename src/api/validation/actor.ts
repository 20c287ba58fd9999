import { z } from "zod";
import { scopedRef, selector } from "./common.js";

export const actorSpec = z.object({
  metadata: scopedRef,
  actorTemplate: scopedRef,
  workerSelector: selector,
});
