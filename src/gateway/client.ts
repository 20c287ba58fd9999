import type { BerthClient } from "../client/client.js";

/** The services that a gateway calls. */
export type GatewayClient = Pick<
  BerthClient,
  "access" | "control" | "settings" | "snapshots" | "usage" | "warmPools"
>;
