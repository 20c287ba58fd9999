// A controller says which workers exist, and nothing of their class.
//   node examples/controller.mjs WORKER...
import { ConnectError, createBerthClient, reasonOf } from "berth";

const { control } = createBerthClient({
  server: process.env.BERTH_SERVER || "127.0.0.1:7480",
  ca: process.env.BERTH_CA,
  cert: process.env.BERTH_CERT,
  key: process.env.BERTH_KEY,
});

for (const name of process.argv.slice(2)) {
  try {
    await control.createWorker({ worker: { metadata: { name }, workerPool: "example" } });
    console.log(`${name} created`);
  } catch (error) {
    // A controller that restarts meets its own workers again.
    if (reasonOf(error) === "ALREADY_EXISTS") {
      console.log(`${name} exists`);
    } else {
      console.error(`${name}: ${ConnectError.from(error).message}`);
      process.exitCode = 1;
    }
  }
}
