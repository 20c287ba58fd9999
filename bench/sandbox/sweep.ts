// Removes every sandbox in the directories that are named. A program, since an exit handler cannot wait.
import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { Bundle } from "../../src/agent/drivers/oci/bundle.js";
import { Cgroup } from "../../src/agent/drivers/oci/cgroup.js";
import { killMonitor } from "../../src/agent/drivers/oci/container.js";

for (const directory of process.argv.slice(2).filter((path) => existsSync(path))) {
  for (const name of readdirSync(directory)) {
    const bundle = new Bundle(join(directory, name));
    const record = await bundle.readRecord();
    killMonitor(record?.monitor);
    if (record) await new Cgroup(record.cgroup).remove();
    await bundle.remove();
  }
}
