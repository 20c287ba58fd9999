import { randomUUID } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { fromBinary } from "@bufbuild/protobuf";
import { ClockSchema } from "../../gen/berth/store/v1/store_pb.js";
import type { EgressCounts } from "../../gen/berth/v1/agent_pb.js";
import { createAtespace } from "../domain/atespaces/atespaces.js";
import { type Berth, command, type Placement, type Settings } from "../domain/ledger.js";
import { LEDGER_RULES, TABLES } from "../domain/resources.js";
import { ChangeFeed } from "../ledger/change-feed.js";
import { Queries } from "../ledger/queries.js";
import { Writer, type WriterObserver, type WriterOptions } from "../ledger/writer.js";
import { DEFAULT_ATESPACE } from "../model/names.js";
import { Refusal } from "../model/refusal.js";
import type { SecretKeys } from "../pki/sealing.js";
import type { StoreDriver } from "../store/driver.js";
import { isTracing } from "../tracing/tracing.js";
import { Activity } from "./activity.js";
import { Answers } from "./agents/answers.js";
import { AgentSessions } from "./agents/sessions.js";
import { ActorWaits } from "./lifecycle/actor-waits.js";
import { Ticker } from "./ticker.js";
import { timingFor } from "./timing.js";
import { tracedCommit } from "./traced-commit.js";
import { UnmetDemand } from "./unmet-demand.js";
import { Upkeep } from "./upkeep.js";

const SEED_RETRY_MS = 250;

export interface ControlObserver extends WriterObserver<Berth> {
  placed(placement: Placement, committed: boolean): void;
  readFailed(error: unknown): void;
  egress(counts: EgressCounts): void;
}

export interface ControlOptions
  extends Settings, Pick<WriterOptions<Berth>, "writeQueueMax" | "logRevisionsKept"> {
  readonly observer: ControlObserver;
  readonly dbTimeoutMs?: number;
  readonly secretKeys?: SecretKeys;
}

/** All of a server that has no socket. */
export interface ControlPlane {
  readonly storeName: string;
  /** Names this server's lease. */
  readonly replica: string;
  readonly fairShare: boolean;
  readonly writer: Writer<Berth>;
  readonly queries: Queries;
  readonly sessions: AgentSessions;
  readonly waits: ActorWaits;
  readonly answers: Answers;
  readonly feed: ChangeFeed;
  readonly activity: Activity;
  readonly unmetDemand: UnmetDemand;
  readonly secretKeys: SecretKeys | undefined;
  readonly overdue: Ticker["overdue"];
  /** Says that an agent could not be authenticated, through no fault of its own. */
  readonly holdGrace: () => void;
  /** Ends the waits and the agent streams, telling their callers to retry. */
  hangUp(): void;
  /** Hangs up, gives up the lease and finishes what is queued. The driver stays open. */
  stop(): Promise<void>;
}

export async function startControlPlane(driver: StoreDriver, options: ControlOptions): Promise<ControlPlane> {
  const { observer, secretKeys } = options;
  const activity = new Activity(fromBinary(ClockSchema, (await driver.head()).clock), Date.now());
  // A minute by default, which is long enough for a scrape to see a refusal.
  const unmetDemand = new UnmetDemand(2 * options.workerGraceMs);
  const writer = await Writer.start(driver, {
    ...options,
    rules: LEDGER_RULES,
    settings: options,
    aroundCall: isTracing() ? tracedCommit : undefined,
    onMeasured(placement, committed) {
      if (committed) {
        activity.count(placement);
        unmetDemand.count(placement);
      }
      observer.placed(placement, committed);
    },
  });
  try {
    await seed(writer, options.dbTimeoutMs ?? 0);
  } catch (error) {
    await writer.close();
    throw error;
  }
  const replica = randomUUID();
  const timing = timingFor(options.workerGraceMs);
  const queries = new Queries(driver, (error) => observer.readFailed(error));
  const sessions = new AgentSessions(writer, replica, {
    heartbeatMs: timing.heartbeatMs,
    secretKeys,
    onEgress: (counts) => observer.egress(counts),
  });
  const waits = new ActorWaits(queries);
  const answers = new Answers();
  const feed = new ChangeFeed(writer, queries, TABLES);
  // A refusal here is the store's trouble, which the writer reports. The next tick tries again.
  const onError = (error: unknown): void => {
    if (!(error instanceof Refusal)) observer.bug("timed work", error);
  };
  const upkeep = new Upkeep(writer, onError);
  for (const follower of [sessions, waits, answers, feed, upkeep]) writer.addFollower(follower);
  const ticker = new Ticker(
    writer,
    queries,
    sessions,
    upkeep,
    activity,
    unmetDemand,
    replica,
    timing,
    onError,
  );

  function hangUp(): void {
    waits.close();
    answers.close();
    sessions.close();
  }
  async function stop(): Promise<void> {
    hangUp();
    upkeep.stop();
    await ticker.stop();
    await writer.close();
  }
  return {
    storeName: driver.name,
    replica,
    fairShare: options.fairShare,
    writer,
    queries,
    sessions,
    waits,
    answers,
    feed,
    activity,
    unmetDemand,
    secretKeys,
    overdue: (view) => ticker.overdue(view),
    holdGrace: () => ticker.holdGrace(),
    hangUp,
    stop,
  };
}

/** Gives a new store its first atespace. Deleting that later is final. A restore may be holding the store. */
async function seed(writer: Writer<Berth>, timeoutMs: number): Promise<void> {
  const deadline = performance.now() + timeoutMs;
  while (writer.revision === 0) {
    try {
      await writer.run(
        command("seed", [], (ledger) =>
          writer.revision > 0 ? undefined : createAtespace(ledger, DEFAULT_ATESPACE),
        ),
      );
    } catch {
      if (performance.now() >= deadline) {
        throw new Error(
          "cannot write to the new store: a restore may be holding it; see the log, or raise --db-timeout",
        );
      }
      await setTimeout(SEED_RETRY_MS);
    }
  }
}
