import { ResumeActorRequestSchema } from "../../gen/ateapi/actor_pb.js";
import { Control } from "../../gen/ateapi/service_pb.js";
import { QuotaService } from "../../gen/berth/v1/quota_pb.js";
import { startSeeded } from "../bulk.js";
import type { Case, Contender } from "../case.js";
import { Churn, indexes } from "../churn.js";
import { type Connection, frame } from "../connection.js";
import { repeat } from "../load.js";
import { actorName } from "../names.js";
import { figure, reportContest } from "../report.js";
import { TEMPLATE } from "../seed.js";
import { present } from "../../src/model/refs.js";

const FULL = { workers: 10_000, atespaces: 1_000 };
const TINY = { workers: 100, atespaces: 40 };
const ACTORS_EACH = 10;
/** Every kind of amount is limited, and to just what all of a tenant's actors take, so none is refused. */
const LIMITS = {
  running: ACTORS_EACH,
  actors: ACTORS_EACH,
  resources: {
    limits: [
      { name: "cpu", quantity: String(ACTORS_EACH / 2) },
      { name: "memory", quantity: `${ACTORS_EACH}Gi` },
    ],
  },
};

export const quotas: Case = {
  name: "quotas",
  summary: "resume and suspend in 1,000 atespaces that have quotas, beside the same with none",
  run(schedule) {
    const size = schedule.tiny ? TINY : FULL;
    return reportContest(
      { subject: () => tenants(size, true), baseline: () => tenants(size, false), ratioMin: 0.9 },
      schedule,
    );
  },
};

function tenantName(index: number): string {
  return `tenant-${index}`;
}

async function tenants({ workers, atespaces }: typeof FULL, limited: boolean): Promise<Contender> {
  // Seeding leaves one actor, which takes no part.
  const server = await startSeeded({ workers, actors: 1 });
  const { connection } = server;
  await repeat(atespaces, async (index) => {
    const metadata = { name: tenantName(index) };
    await connection.call(Control.method.createAtespace, { atespace: { metadata } });
    if (limited) await connection.call(QuotaService.method.setQuota, { quota: { metadata, ...LIMITS } });
  });
  const actors = indexes(atespaces * ACTORS_EACH);
  const refs = actors.map((index) => ({ atespace: tenantName(index % atespaces), name: actorName(index) }));
  await repeat(refs.length, (index) =>
    connection.call(Control.method.createActor, {
      actor: { metadata: refs[index], actorTemplate: TEMPLATE },
    }),
  );
  const frames = refs.map((actor) => frame(ResumeActorRequestSchema, { actor }));
  const load = new Churn(actors, undefined, (index) => present(frames[index]));
  await load.settle(connection, refs.length / 2);

  async function audit(): Promise<string> {
    const ledger = await load.audit(connection, { workers, actors: refs.length + 1 });
    if (!limited) return ledger;
    const counted = await runningByQuotas(connection, atespaces);
    if (counted !== load.running.length)
      throw new Error(`the quotas count ${counted} running actors, and the answers ${load.running.length}`);
    return `${ledger}; the quotas count as many`;
  }
  const label = limited ? `${figure(atespaces, 0)} quotas` : "no quotas";
  return { label, server, call: () => load.call(connection), audit };
}

async function runningByQuotas(connection: Connection, atespaces: number): Promise<number> {
  let running = 0;
  await repeat(atespaces, async (index) => {
    const { quota } = await connection.call(QuotaService.method.getQuota, {
      quota: { name: tenantName(index) },
    });
    running += quota?.status?.used?.running ?? 0;
  });
  return running;
}
