import type { Rules } from "../ledger/command.js";
import { ACTOR_RESOURCE } from "./actors/resource.js";
import { AGENT_RESOURCE } from "./agents/resource.js";
import { ATESPACE_RESOURCE } from "./atespaces/resource.js";
import { CRASH_RESOURCE } from "./crashes/resource.js";
import { EGRESS_RESOURCE } from "./egress/resource.js";
import { EVACUATION_RESOURCE } from "./evacuation/resource.js";
import { EVENT_RESOURCE } from "./events/resource.js";
import type { Berth } from "./ledger.js";
import { LIFETIME_RESOURCE } from "./lifetimes/resource.js";
import { QUEUE_RESOURCE } from "./queue/resource.js";
import { QUOTA_RESOURCE } from "./quotas/resource.js";
import type { Resource } from "./resource.js";
import { SNAPSHOT_RESOURCE } from "./snapshots/resource.js";
import { TAG_RESOURCE } from "./tags/resource.js";
import { TEMPLATE_RESOURCE } from "./templates/resource.js";
import { USAGE_RESOURCE } from "./usage/resource.js";
import { WARM_POOL_RESOURCE } from "./warm-pools/resource.js";
import { WORKER_RESOURCE } from "./workers/resource.js";

/** Deadlines that pass in one tick are dealt with in this order. */
export const RESOURCES: readonly Resource[] = [
  ATESPACE_RESOURCE,
  TEMPLATE_RESOURCE,
  WORKER_RESOURCE,
  AGENT_RESOURCE,
  QUEUE_RESOURCE,
  ACTOR_RESOURCE,
  LIFETIME_RESOURCE,
  EGRESS_RESOURCE,
  SNAPSHOT_RESOURCE,
  TAG_RESOURCE,
  CRASH_RESOURCE,
  WARM_POOL_RESOURCE,
  EVACUATION_RESOURCE,
  QUOTA_RESOURCE,
  USAGE_RESOURCE,
  EVENT_RESOURCE,
];

export const TABLES = RESOURCES.flatMap(({ tables = [] }) => tables);

const FOLLOW_UPS = RESOURCES.flatMap(({ followUp }) => followUp ?? []);

export const LEDGER_RULES: Rules<Berth> = {
  tables: TABLES,
  indexes: RESOURCES.flatMap(({ indexes = [] }) => indexes),
  followUps: (changes, view) => FOLLOW_UPS.flatMap((followUp) => followUp(changes, view) ?? []),
};
