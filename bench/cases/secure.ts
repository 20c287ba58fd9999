import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createAuthority, issueCertificate } from "../../src/pki/certificates.js";
import type { Case, Contender } from "../case.js";
import { seedChurn } from "../churn.js";
import { Connection } from "../connection.js";
import type { Credentials } from "../http2-client.js";
import { ATESPACE } from "../names.js";
import { figure, reportContest } from "../report.js";
import type { Security } from "../servers.js";
import { startWithActors } from "../stored-actors.js";

const population = { workers: 1_000, actors: 4_000, running: 2_000 };

const ADMIN = "spiffe://berth/user/admin";
const EDITOR = "spiffe://berth/user/editor";
const POLICY = `
bindings:
  - { role: admin, subjects: ["${ADMIN}"] }
  - { role: editor, subjects: ["${EDITOR}"], atespaces: [${ATESPACE}] }
# Calls are still counted, but a fast machine is not refused.
limits: { calls_per_second: 1000000 }
`;

export const secure: Case = {
  name: "secure",
  summary: "resume and suspend over mutual TLS with roles and audit lines, beside plaintext",
  run: (schedule) => reportContest({ subject: guarded, baseline: plain, ratioMin: 0.8 }, schedule),
};

/** Seeded in the plain, since under a policy each node would need a certificate to register its workers. */
async function guarded(): Promise<Contender> {
  const seeded = await startWithActors(population.actors);
  const load = await seedChurn(seeded.connection, population);
  const { security, editor } = await makeSecurity();
  const server = await seeded.restart("SIGTERM", { security });
  const connection = new Connection(server.address, { credentials: editor });

  async function audit(): Promise<string> {
    connection.close();
    const ledger = await load.audit(server.connection);
    const lines = readFileSync(server.log, "utf8")
      .split("\n")
      .filter((line) => line.includes('"msg":"audit"') && line.includes(EDITOR)).length;
    if (lines !== load.calls()) throw new Error(`${load.calls()} calls left ${lines} audit lines`);
    return `${ledger}; an audit line for each of ${figure(lines, 0)} calls`;
  }
  return { label: "mutual TLS", server, call: () => load.call(connection), audit };
}

/** Restarted like the subject, so that neither has code or caches that the seeding warmed. */
async function plain(): Promise<Contender> {
  const seeded = await startWithActors(population.actors);
  const load = await seedChurn(seeded.connection, population);
  const server = await seeded.restart("SIGTERM");
  const { connection } = server;
  return {
    label: "plaintext",
    server,
    call: () => load.call(connection),
    audit: () => load.audit(connection),
  };
}

async function makeSecurity(): Promise<{ security: Security; editor: Credentials }> {
  const authority = await createAuthority();
  const { cert, key } = await issueCertificate(authority, { hosts: ["127.0.0.1"] });
  const directory = mkdtempSync(join(tmpdir(), "pki-"));
  const files = { "tls-cert": cert, "tls-key": key, "client-ca": authority.cert, policy: POLICY };
  const flags = Object.entries(files).flatMap(([flag, text]) => {
    writeFileSync(join(directory, flag), text, { mode: 0o600 });
    return [`--${flag}`, join(directory, flag)];
  });
  const credentialsOf = async (uri: string): Promise<Credentials> => ({
    ca: authority.cert,
    ...(await issueCertificate(authority, { uri })),
  });
  return {
    security: { flags, credentials: await credentialsOf(ADMIN) },
    editor: await credentialsOf(EDITOR),
  };
}
