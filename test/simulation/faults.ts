import { odds, oneOf, upTo } from "./chance.js";
import { Machine } from "./machine.js";
import { AGENT_WORKERS, FAULT_MS_MAX } from "./settings.js";
import type { World } from "./world.js";

export interface Fault {
  readonly name: string;
  readonly weight: number;
  /** Does the damage, which mends itself within FAULT_MS_MAX. Returns what it hit, if there was anything. */
  readonly strike: (world: World) => string | undefined;
}

/** Mostly brief, so that a run is not one long outage. */
const durationMs = () => upTo(odds(0.3) ? FAULT_MS_MAX : FAULT_MS_MAX / 10);
const aWhileFromNow = () => performance.now() + durationMs();

function onAgent(name: string, weight: number, harm: (machine: Machine) => void): Fault {
  function strike({ machines }: World) {
    const machine: Machine | undefined = oneOf(machines.filter(({ process }) => process));
    if (machine) harm(machine);
    return machine?.plan.name;
  }
  return { name, weight, strike };
}

function onServer(name: string, weight: number, harm: (replica: World["replicas"][number]) => void): Fault {
  function strike({ replicas }: World) {
    const replica = oneOf(replicas);
    if (!replica.endpoints) return undefined;
    harm(replica);
    return replica.name;
  }
  return { name, weight, strike };
}

export const FAULTS: readonly Fault[] = [
  onAgent("link drops", 4, ({ process }) =>
    process!.route.sever(oneOf(["both", "client", "server", "neither"])),
  ),
  onAgent("link stalls", 4, ({ process }) => {
    process!.route.stalledUntilMs[oneOf(["up", "down"] as const)] = aWhileFromNow();
  }),
  onAgent("worker is cut off", 3, ({ process }) => {
    process!.route.refusedUntilMs = aWhileFromNow();
    process!.route.sever(oneOf(["both", "neither"]));
  }),
  onAgent("agent restarts", 2, (machine) => void machine.restart("cleanly", durationMs())),
  onAgent("agent crashes", 3, (machine) => void machine.restart("by crashing", durationMs())),
  onAgent("worker loses power", 2, (machine) => void machine.restart("by losing power", durationMs())),
  onAgent("workload exits", 3, ({ workloads }) => oneOf([...workloads.values()])?.exit()),
  onAgent("host breaks", 4, (machine) => (machine.brokenUntilMs = performance.now() + upTo(FAULT_MS_MAX))),
  onAgent("disk fills", 3, (machine) => (machine.fullUntilMs = performance.now() + upTo(FAULT_MS_MAX))),
  onServer("server restarts", 1, (replica) => void replica.restart("cleanly", durationMs())),
  onServer("server crashes", 2, (replica) => void replica.restart("by crashing", durationMs())),
  onServer("server loses the store", 2, ({ connection }) => (connection.downUntilMs = aWhileFromNow())),
  onServer("server is locked out", 2, ({ connection }) => (connection.blockedUntilMs = aWhileFromNow())),
  {
    name: "second agent starts",
    weight: 1,
    strike(world) {
      const plan = oneOf(AGENT_WORKERS);
      world.machines.push(new Machine(world, plan));
      return plan.name;
    },
  },
  {
    name: "watch breaks",
    weight: 1,
    strike({ watcher: { route } }) {
      route.refusedUntilMs = aWhileFromNow();
      route.sever("both");
      return "actors";
    },
  },
];
