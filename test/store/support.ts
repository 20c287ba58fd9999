import { create } from "@bufbuild/protobuf";
import { ActorSchema } from "../../gen/ateapi/actor_pb.js";
import { ActorTemplateSchema } from "../../gen/ateapi/template_pb.js";
import { RegisterWorkerRequestSchema, WorkerSchema } from "../../gen/ateapi/worker_pb.js";
import { checkLedger } from "../../src/control/check.js";
import { openStore } from "../../src/control/store.js";
import { createActor } from "../../src/domain/actors/actors.js";
import { resumeActor } from "../../src/domain/actors/lifecycle.js";
import { ACTORS } from "../../src/domain/actors/tables.js";
import { createAtespace } from "../../src/domain/atespaces/atespaces.js";
import { find } from "../../src/domain/objects.js";
import { LEDGER_RULES } from "../../src/domain/resources.js";
import { createTemplate } from "../../src/domain/templates/templates.js";
import { registerWorker } from "../../src/domain/workers/registration.js";
import { createWorker } from "../../src/domain/workers/workers.js";
import { Writer } from "../../src/ledger/writer.js";
import { DEFAULT_CONFIG } from "../../src/server/config.js";
import { test as base } from "../support/berth.js";
import { ref } from "../support/driver.js";

/** Gives a test `open`, which starts a writer on its database. `tamper` may stand in for the driver's commit. */
export const test = base.extend<{ open }>({
  open: async ({ database }, use) => {
    const closers: (() => Promise<void>)[] = [];
    await use(async ({ tamper = (commit) => commit(), store = {}, ...options } = {}) => {
      const { location, ...opening } = { location: database.location, ...store };
      const real = await openStore(location, opening);
      const turns: { fetches: number; rows: number }[] = [];
      const lock = async () => {
        const held = await real.lock();
        const turn = { fetches: 0, rows: 0 };
        turns.push(turn);
        return {
          ...held,
          rows: (...query) => (turn.fetches++, held.rows(...query)),
          commit: (batch) => ((turn.rows = batch.rows.length), tamper(() => held.commit(batch))),
        };
      };
      const batches: number[] = [];
      const events: string[] = [];
      const observer = {
        committed: (commands) => batches.push(commands),
        happened: ({ kind }) => events.push(kind),
        storeTrouble() {},
      };
      // Following is left to the next write, so that a test decides when it happens.
      const driver = { ...real, lock, followIntervalMs: 3_600_000 };
      const writer = await Writer.start(driver, {
        ...DEFAULT_CONFIG,
        rules: LEDGER_RULES,
        settings: DEFAULT_CONFIG,
        observer,
        onMeasured() {},
        ...options,
      });
      closers.push(() => writer.close().then(() => real.close()));
      const discrepancies = async () => (await real.snapshot(checkLedger)).discrepancies;
      const run = (decide, bytes = 0) => writer.run({ name: "test", reads: [], decide, bytes });
      return { writer, run, driver: real, turns, batches, events, discrepancies };
    });
    for (const close of closers) await close();
  },
});

/** Makes a worker w1 with some slots, a template and actors a0, a1 and so on. */
export function populate({ slots = 1, actors = 2 } = {}) {
  return (ledger) => {
    const runtime = { sandboxClass: "gvisor" };
    createAtespace(ledger, "default");
    createWorker(ledger, create(WorkerSchema, { metadata: { name: "w1" } }));
    const report = { worker: { name: "w1" }, capacity: { actors: slots }, defaultRuntime: runtime };
    registerWorker(ledger, create(RegisterWorkerRequestSchema, report));
    createTemplate(ledger, create(ActorTemplateSchema, { metadata: ref("web"), sandboxConfig: runtime }));
    for (let number = 0; number < actors; number++) {
      createActor(ledger, create(ActorSchema, { metadata: ref(`a${number}`), actorTemplate: ref("web") }));
    }
  };
}

export function resume(name) {
  return (ledger) => resumeActor(ledger, find(ledger, ACTORS, ref(name)));
}

/** What each of several calls came to: "ok", or the reason or message of its error. */
export async function outcomes(calls) {
  const results = await Promise.allSettled(calls);
  return results.map((result) =>
    result.status === "fulfilled" ? "ok" : (result.reason.reason ?? result.reason.message),
  );
}
