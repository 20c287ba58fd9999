import { reasonOf } from "../../../client/errors.js";
import { type AgentOptions, runAgent } from "../../session/agent.js";
import { OciDriver, type OciDriverOptions } from "./oci-driver.js";

/** Runs an agent with gVisor or runc until `signal` aborts. Its sandboxes run on, for the next one to adopt. */
export async function runOciAgent(options: Omit<AgentOptions, "driver"> & OciDriverOptions): Promise<void> {
  const driver = await OciDriver.open(options);
  try {
    await runAgent({ ...options, driver });
  } catch (error) {
    // The newer agent has another data directory, so nobody would ever adopt or stop these.
    if (reasonOf(error) === "AGENT_REPLACED") await driver.stopAll();
    throw error;
  } finally {
    await driver.close();
  }
}
