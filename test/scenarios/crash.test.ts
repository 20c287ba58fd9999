import fc from "fast-check";
import { expect } from "vitest";
import { ActorState, ConnectError, reasonOf } from "../../src/index.js";
import { startBerth, test } from "../support/berth.js";
import { names, ref } from "../support/driver.js";
import { outcome, tally } from "../support/refusals.js";
import { serve } from "../support/serve.js";

const ACTORS = names("a", 14);
/** How many writes each server acknowledges before it is killed, with more of them in flight. */
const LIFETIMES = fc.sample(fc.integer({ min: 20, max: 150 }), { seed: 11, numRuns: 2, unbiased: true });

/** Resumes and suspends every actor until the server is dead. `known` follows the acknowledgements. */
async function churnAndKill(server, known, writes) {
  let killed;
  const loops = ACTORS.map(async (name) => {
    for (;;) {
      const running = known.get(name).status.state === ActorState.RUNNING;
      try {
        known.set(name, await (running ? server.suspend(name) : server.resume(name)));
        if (--writes === 0) killed = server.kill("SIGKILL");
      } catch (error) {
        if (reasonOf(error) === "FLEET_FULL") continue;
        if (killed && error instanceof ConnectError) return;
        throw error;
      }
    }
  });
  await Promise.all(loops);
  expect(await killed).toBeNull();
}

test("SIGKILL under churn loses no acknowledged write and leaks no slot", async ({ database }) => {
  let server = await serve(database.location);
  await server.template();
  await Promise.all(["w1", "w2"].map((name) => server.registeredWorker(name, { actors: 5 })));
  const known = new Map(await Promise.all(ACTORS.map(async (name) => [name, await server.actor(name)])));

  for (const [life, writes] of LIFETIMES.entries()) {
    await churnAndKill(server, known, writes);
    // The last server is not killed, so it needs no process of its own.
    server = await (life + 1 < LIFETIMES.length
      ? serve(database.location)
      : startBerth({ db: database.location }));
    await server.checkLedger();
    for (const [name, acknowledged] of known) {
      const stored = await server.getActor(name);
      // The one call in flight may have committed without its answer arriving.
      if (stored.metadata.version !== acknowledged.metadata.version + 1n)
        expect(stored).toEqual(acknowledged);
      known.set(name, stored);
    }
  }

  expect(await outcome(server.register("w1", { sandboxClass: "microvm" }))).toBe("SANDBOX_CLASS_MISMATCH");
  await Promise.all(ACTORS.map((name) => server.control.deleteActor({ actor: ref(name), anyState: true })));
  const outcomes = await Promise.all(names("fresh", 11).map((name) => outcome(server.runningActor(name))));
  expect(tally(outcomes)).toEqual({ OK: 10, FLEET_FULL: 1 });
  expect(await server.checkLedger()).toMatchObject({ workers: 2n, actors: 11n, assignments: 10n });
});
