// Cleans up after the fault run once its input closes, which happens however the run ends, even by SIGKILL.
// Each line of input replaces the last: { signals: [[pid, signal]], mounts: [path] }.
import { spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { createInterface } from "node:readline";

let last = { signals: [], mounts: [] };
for await (const line of createInterface({ input: process.stdin })) last = JSON.parse(line);

for (const [pid, signal] of last.signals) {
  try {
    process.kill(pid, signal);
  } catch {
    // It has ended already.
  }
}
for (const path of last.mounts) spawnSync("umount", ["--lazy", path]);
// The retries outlast a PostgreSQL that is still writing as it goes.
rmSync(process.argv[2], { recursive: true, force: true, maxRetries: 10 });
