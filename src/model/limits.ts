// Limits that requests are checked against, and that the rules keep too.

export const TAINTS_MAX = 32;

export const POOL_SIZE_MAX = 10_000;

/** How much of the end of a workload's output is kept or sent. */
export const OUTPUT_BYTES_MAX = 64 * 1024;

export const EVACUATION_SECONDS_MAX = 24 * 3600;

/** How many moves the dry run of an evacuation lists. */
export const PLAN_MOVES_MAX = 5000;
