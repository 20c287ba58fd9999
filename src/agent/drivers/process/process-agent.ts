import { type AgentOptions, runAgent } from "../../session/agent.js";
import type { DirectoryOptions } from "../data-directory.js";
import { ProcessDriver } from "./process-driver.js";

/** Runs an agent with the process driver until `signal` aborts. However it ends, its actors end with it. */
export async function runProcessAgent(
  options: Omit<AgentOptions, "driver"> & DirectoryOptions,
): Promise<void> {
  const driver = await ProcessDriver.open(options);
  const agent = new AbortController();
  // Stop the actors while the stream is still open, so that the server learns at once what became of them.
  const stop = (): void => {
    const leave = (): void => void setImmediate(() => agent.abort());
    driver.stopAll().then(leave, leave);
  };
  if (options.signal.aborted) agent.abort();
  options.signal.addEventListener("abort", stop);
  try {
    await runAgent({ ...options, driver, signal: agent.signal });
  } finally {
    options.signal.removeEventListener("abort", stop);
    await driver.close();
  }
}
