import { startPostgresPair } from "../support/postgres-pair.js";
import type { Scratch } from "./scratch.js";

/** A durable PostgreSQL and its standby behind one address, whose processes end with the run. */
export async function startDatabase(scratch: Scratch) {
  const pair = await startPostgresPair({ durable: true });
  let adopted: (() => void)[] = [];

  /** Tells the scratch which processes there are now. */
  function adopt() {
    for (const forget of adopted) forget();
    adopted = [pair.primary, pair.standby].flatMap(({ pid }) => (pid ? scratch.adopt(pid, "SIGQUIT") : []));
  }

  /** A process that starts during the change is adopted within a few milliseconds. */
  async function change(work: Promise<void>) {
    const timer = setInterval(adopt, 10);
    await work.finally(() => {
      clearInterval(timer);
      adopt();
    });
  }

  adopt();
  return {
    url: pair.url,
    port: pair.address.port,
    restart: (mode: "fast" | "immediate") => change(pair.primary.restart(mode)),
    swap: () => change(pair.swap()),
    moveAddress: () => pair.moveAddress(),
    remove: () => change(pair.remove()),
  };
}
