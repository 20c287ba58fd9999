/** The server's rhythms. They follow from the grace period, so that they keep their order at any setting. */
export interface Timing {
  /** Between renewals of the lease, and so the precision of every deadline. */
  readonly tickMs: number;
  /** How long a server may go without renewing before the others detach its workers. */
  readonly leaseMs: number;
  readonly heartbeatMs: number;
  /** How much longer a grace period may last while other agents are coming back in numbers. */
  readonly reprieveMs: number;
  /** How long grace periods stay open after an agent was locked out: a whole one, for it to come back in. */
  readonly holdMs: number;
}

export function timingFor(workerGraceMs: number): Timing {
  return {
    tickMs: Math.min(1000, Math.ceil(workerGraceMs / 10)),
    leaseMs: Math.min(5000, workerGraceMs / 2),
    // An agent gives up on a frozen server after three, which leaves half the grace to find another.
    heartbeatMs: Math.min(5000, Math.ceil(workerGraceMs / 6)),
    reprieveMs: 5 * workerGraceMs,
    holdMs: workerGraceMs,
  };
}
