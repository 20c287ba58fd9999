// Limits that requests are checked against, and that the rules keep too.

export const TAINTS_MAX = 32;

export const POOL_SIZE_MAX = 10_000;

/** How much of the end of a workload's output is kept or sent. */
export const OUTPUT_BYTES_MAX = 64 * 1024;

export const EVACUATION_SECONDS_MAX = 24 * 3600;

/** How many moves the dry run of an evacuation lists. */
export const PLAN_MOVES_MAX = 5000;

export const LABELS_MAX = 64;

/** An actor's variables travel with each of its commands, in one header. */
export const ACTOR_VARIABLES_MAX = 128;
export const ACTOR_ENV_BYTES_MAX = 32 * 1024;

export const PUBLIC_PORTS_MAX = 32;

export const ANNOTATIONS_MAX = 128;
export const ANNOTATION_BYTES_MAX = 32 * 1024;

/** How long a gateway holds a request for its actor: enough for a restore, and for most pulls of an image. */
export const WAKE_MS_DEFAULT = 60_000;

/** For a time to live, and for an idle time: ten years. */
export const LIFETIME_SECONDS_MAX = 3650 * 24 * 3600;

export const EGRESS_HOSTNAMES_PER_RULE_MAX = 256;
export const EGRESS_REFUSALS_KEPT_MAX = 16;

/** They are created in one commit. */
export const FORKS_AT_ONCE_MAX = 100;

export const ACTORS_MEASURED_AT_ONCE_MAX = 100;

/** They are made DRAINING in one commit. */
export const WORKERS_RETIRED_AT_ONCE_MAX = 256;

/** How many snapshots an agent may report from one search of an actor's folder. */
export const FOUND_SNAPSHOTS_MAX = 16;
