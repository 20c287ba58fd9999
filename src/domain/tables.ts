import type { GenMessage } from "@bufbuild/protobuf/codegenv2";
import { type Actor, ActorSchema } from "../../gen/ateapi/actor_pb.js";
import { type Atespace, AtespaceSchema } from "../../gen/ateapi/atespace_pb.js";
import type { ResourceMetadata } from "../../gen/ateapi/common_pb.js";
import { type ActorTemplate, ActorTemplateSchema } from "../../gen/ateapi/template_pb.js";
import { type Worker, WorkerSchema } from "../../gen/ateapi/worker_pb.js";
import {
  type Assignment,
  AssignmentSchema,
  type Claim,
  ClaimSchema,
  type Crash,
  type CrashOutput,
  CrashOutputSchema,
  CrashSchema,
  type EndedRun,
  EndedRunSchema,
  type Holding,
  HoldingSchema,
  type Leftover,
  LeftoverSchema,
  type Member,
  MemberSchema,
  type Operation,
  OperationSchema,
  type Question,
  QuestionSchema,
  type Timer,
  type TimerKind,
  TimerSchema,
  type Usage,
  UsageSchema,
  type Waiter,
  WaiterSchema,
} from "../../gen/berth/store/v1/store_pb.js";
import { type WarmPool, WarmPoolSchema } from "../../gen/berth/v1/warm_pool_pb.js";
import { type Key, keyOf, pathOf, present, type Ref } from "../model/refs.js";

/** What each table of the ledger holds. Records are never changed in place. */
export interface Records {
  atespaces: Atespace;
  templates: ActorTemplate;
  workers: Worker;
  assignments: Assignment;
  usage: Usage;
  operations: Operation;
  timers: Timer;
  holdings: Holding;
  crashes: Crash;
  leftovers: Leftover;
  waiters: Waiter;
  pools: WarmPool;
  members: Member;
  questions: Question;
  ended_runs: EndedRun;
  crash_outputs: CrashOutput;
  claims: Claim;
  actors: Actor;
}

export type Table = keyof Records;
/** The tables that grow with the actors, whose rows are loaded by key. */
export const LOADED_TABLES = ["actors", "claims", "crash_outputs"] as const;
export type LoadedTable = (typeof LOADED_TABLES)[number];
/** The rest, which are held in memory. */
export type FleetTable = Exclude<Table, LoadedTable>;

interface TableDefinition<T extends Table> {
  readonly schema: GenMessage<Records[T]>;
  readonly keyOf: (record: Records[T]) => Key;
}

export const TABLES: { readonly [T in Table]: TableDefinition<T> } = {
  atespaces: { schema: AtespaceSchema, keyOf: resourceKey },
  templates: { schema: ActorTemplateSchema, keyOf: resourceKey },
  workers: { schema: WorkerSchema, keyOf: resourceKey },
  assignments: {
    schema: AssignmentSchema,
    keyOf: ({ worker, booking }) => ({ scope: worker, name: present(booking).sandboxId }),
  },
  usage: { schema: UsageSchema, keyOf: ({ template, atespace }) => usageKey(present(template), atespace) },
  operations: { schema: OperationSchema, keyOf: ({ actor }) => keyOf(present(actor)) },
  timers: { schema: TimerSchema, keyOf: ({ worker, kind }) => timerKey(worker, kind) },
  holdings: {
    schema: HoldingSchema,
    keyOf: ({ worker, local }) => ({ scope: worker, name: present(local?.snapshot).uuid }),
  },
  crashes: { schema: CrashSchema, keyOf: ({ actor }) => keyOf(present(actor)) },
  leftovers: {
    schema: LeftoverSchema,
    keyOf: ({ store, sweep }) => ({ scope: store, name: present(sweep).actorUid }),
  },
  waiters: { schema: WaiterSchema, keyOf: ({ actor }) => keyOf(present(actor)) },
  pools: { schema: WarmPoolSchema, keyOf: resourceKey },
  members: {
    schema: MemberSchema,
    keyOf: ({ actor, pool }) => ({ scope: `${present(actor).atespace}/${pool}`, name: present(actor).name }),
  },
  questions: {
    schema: QuestionSchema,
    keyOf: ({ worker, request, search }) => ({ scope: worker, name: present(request ?? search).id }),
  },
  ended_runs: {
    schema: EndedRunSchema,
    keyOf: ({ worker, sandboxId }) => ({ scope: worker, name: sandboxId }),
  },
  crash_outputs: { schema: CrashOutputSchema, keyOf: ({ actor }) => keyOf(present(actor)) },
  claims: { schema: ClaimSchema, keyOf: ({ pool, id }) => claimKey(present(pool), id) },
  actors: { schema: ActorSchema, keyOf: resourceKey },
};

export const TABLE_NAMES = Object.keys(TABLES) as Table[];
export const FLEET_TABLES = TABLE_NAMES.filter(isFleetTable);

export function isFleetTable(table: Table): table is FleetTable {
  return !(LOADED_TABLES as readonly Table[]).includes(table);
}

export function usageKey(template: Ref, atespace: string): Key {
  return { scope: pathOf(template), name: atespace };
}

export function claimKey(pool: Ref, id: string): Key {
  return { scope: pathOf(pool), name: id };
}

export function timerKey(worker: string, kind: TimerKind): Key {
  return { scope: String(kind), name: worker };
}

function resourceKey(resource: { metadata?: ResourceMetadata }): Key {
  return keyOf(present(resource.metadata));
}
