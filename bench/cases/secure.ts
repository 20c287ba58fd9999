import { readFileSync } from "node:fs";
import { startSeeded } from "../bulk.js";
import type { Case, Contender } from "../case.js";
import { churn, startChurn } from "../churn.js";
import { Connection } from "../connection.js";
import { figure, reportContest } from "../report.js";
import { EDITOR, makeSecurity } from "../security.js";

const population = { workers: 1_000, actors: 4_000, running: 2_000 };

export const secure: Case = {
  name: "secure",
  summary: "resume and suspend over mutual TLS with roles and audit lines, beside plaintext",
  run: (schedule) =>
    reportContest(
      { subject: guarded, baseline: () => churn(population, { label: "plaintext" }), ratioMin: 0.8 },
      schedule,
    ),
};

async function guarded(): Promise<Contender> {
  const { security, credentialsOf } = await makeSecurity();
  const server = await startSeeded(population, { security });
  const load = await startChurn(server, population);
  const connection = new Connection(server.address, { credentials: await credentialsOf(EDITOR) });

  async function audit(): Promise<string> {
    connection.close();
    const ledger = await load.audit(server.connection, population);
    const lines = readFileSync(server.log, "utf8")
      .split("\n")
      .filter((line) => line.includes('"msg":"audit"') && line.includes(EDITOR)).length;
    if (lines !== load.calls) throw new Error(`${load.calls} calls left ${lines} audit lines`);
    return `${ledger}; an audit line for each of ${figure(lines, 0)} calls`;
  }
  return { label: "mutual TLS", server, call: () => load.call(connection), audit };
}
