import { fork } from "node:child_process";
import { once } from "node:events";
import { FleetService } from "../../gen/berth/v1/fleet_pb.js";
import type { Case } from "../case.js";
import { type LargeOperation, LARGE_OPERATIONS } from "../large-operations.js";
import { figure, table, verdict } from "../report.js";
import { startBerth } from "../servers.js";
import { cpuSeconds } from "../usage.js";

const FACTOR = 10;
const CPU_RATIO_MAX = 12;
const WAIT_MS_MAX = 250;

export const growth: Case = {
  name: "growth",
  summary: "each large operation at one size and at ten times it, beside another caller's writes",
  onlyIfNamed: true,
  async run() {
    const rows = [["", "size", "cpu s", `at ${FACTOR} times`, "ratio", "longest write ms", ""]];
    for (const operation of LARGE_OPERATIONS) {
      const small = await measure(operation, operation.size);
      const large = await measure(operation, FACTOR * operation.size);
      const [ratio, waitMs] = [large.cpu / small.cpu, Math.max(small.waitMs, large.waitMs)];
      rows.push([
        operation.name,
        figure(operation.size, 0),
        figure(small.cpu, 2),
        figure(large.cpu, 2),
        figure(ratio, 1),
        figure(waitMs, 0),
        verdict(ratio <= CPU_RATIO_MAX && waitMs < WAIT_MS_MAX),
      ]);
    }
    return [
      ...table(rows),
      `targets: a ratio of at most ${CPU_RATIO_MAX}, and writes under ${WAIT_MS_MAX} ms`,
    ];
  },
};

/** On a new server: the cpu that the operation takes, and the longest that another caller's write takes meanwhile. */
async function measure({ prepare }: LargeOperation, size: number): Promise<{ cpu: number; waitMs: number }> {
  const server = await startBerth();
  const operate = await prepare(server, size);
  const other = fork(new URL("../other-caller.ts", import.meta.url), [server.address]);
  const failed = once(other, "exit").then(() => Promise.reject(new Error("the other caller failed")));
  const reply = (): Promise<unknown[]> => Promise.race([once(other, "message"), failed]);
  await reply();

  const cpuBefore = cpuSeconds(server.pid);
  await operate();
  const cpu = cpuSeconds(server.pid) - cpuBefore;
  other.send("stop");
  const [waitMs] = await reply();

  const [fault] = (await server.connection.call(FleetService.method.checkLedger, {})).discrepancies;
  if (fault) throw new Error(`the ledger is not sound; ${fault.subject}: ${fault.message}`);
  await server.stop();
  return { cpu, waitMs: Number(waitMs) };
}
