// Reports what an existing worker can run. The first report fixes the worker's class.
// The worker stays placement-only: `berth agent` and `runAgent` also start its actors.
//   node examples/agent.mjs WORKER CLASS
import { availableParallelism } from "node:os";
import { ConnectError, createBerthClient } from "berth";

const [name, sandboxClass] = process.argv.slice(2);
const { workerService } = createBerthClient({
  server: process.env.BERTH_SERVER || "127.0.0.1:7480",
  ca: process.env.BERTH_CA,
  cert: process.env.BERTH_CERT,
  key: process.env.BERTH_KEY,
});

try {
  const { worker } = await workerService.registerWorker({
    worker: { name },
    defaultRuntime: { sandboxClass },
    capacity: { actors: 8, resources: { limits: [{ name: "cpu", quantity: `${availableParallelism()}` }] } },
  });
  console.log(`${name} is of class ${worker.status.defaultRuntime.sandboxClass}`);
} catch (error) {
  console.error(ConnectError.from(error).message);
  process.exitCode = 1;
}
