import type { DescMessage, DescMethod, Message, MessageShape } from "@bufbuild/protobuf";
import type { Actor } from "../../gen/ateapi/actor_pb.js";
import { Control, WorkerService } from "../../gen/ateapi/service_pb.js";
import { AgentService } from "../../gen/berth/v1/agent_pb.js";
import { CapacityService } from "../../gen/berth/v1/capacity_pb.js";
import { FleetService } from "../../gen/berth/v1/fleet_pb.js";
import { LogService } from "../../gen/berth/v1/log_pb.js";
import { RecoveryService } from "../../gen/berth/v1/recovery_pb.js";
import { SurveyService } from "../../gen/berth/v1/survey_pb.js";
import { WarmPoolService } from "../../gen/berth/v1/warm_pool_pb.js";
import { WatchService } from "../../gen/berth/v1/watch_pb.js";
import { Health } from "../../gen/health/v1/health_pb.js";
import { DNS_LABEL } from "../model/names.js";
import type { Ref } from "../model/refs.js";
import { Refusal } from "../model/refusal.js";
import { type Caller, hasRole, type Role } from "./caller.js";

/** Who may call one RPC. Handlers narrow this where it takes stored data: to a node's workers, or a tenant's rows. */
export interface Rule {
  /** Any one of these will do. None means anyone who has proved who they are. */
  readonly roles: readonly Role[];
  /** Whether it changes anything, and so is audited. */
  readonly changes: boolean;
  /** What the request is about. The role is needed in its atespace. */
  readonly target?: (request: Message) => Partial<Ref> | undefined;
  /** A template that the request makes use of, whose atespace the caller must be able to see. */
  readonly template?: (request: Message) => Ref | undefined;
}

type Picker<Input extends DescMessage, Result> = (request: MessageShape<Input>) => Result | undefined;
type Entry = [method: object, rule: Rule];

function ruling(changes: boolean) {
  return <Input extends DescMessage>(
    method: { input: Input },
    roles: Role[],
    target?: Picker<Input, Partial<Ref>>,
    template?: Picker<Input, Ref>,
  ): Entry => [method, { roles, changes, target, template } as Rule];
}

const [read, change] = [ruling(false), ruling(true)];
const [control, capacity, pools] = [Control.method, CapacityService.method, WarmPoolService.method];
const survey = SurveyService.method;
const pool = (request: { warmPool?: Ref }): Ref | undefined => request.warmPool;
const worker = (request: { worker?: Ref }): Ref | undefined => request.worker;
const actor = (request: { actor?: Ref }): Ref | undefined => request.actor;
const template = (request: { actorTemplate?: Ref }): Ref | undefined => request.actorTemplate;
const atespace = (request: { atespace: string }): Partial<Ref> => ({ atespace: request.atespace });
const actorSpec = (request: { actor?: Actor }): Ref | undefined => request.actor?.metadata;
const usedTemplate = (request: { actor?: Actor }): Ref | undefined => request.actor?.actorTemplate;

const RULES = new Map([
  change(control.createWorker, ["controller", "agent"], (request) => request.worker?.metadata),
  read(control.getWorker, ["controller", "agent"], worker),
  read(control.listWorkers, ["controller"]),
  change(control.updateWorker, ["controller"], (request) => request.worker?.metadata),
  change(control.deleteWorker, ["controller"], worker),
  change(control.drainWorker, ["controller"], worker),
  change(control.markWorkerAvailable, ["controller"], worker),
  change(control.markWorkerUnavailable, ["controller"], worker),
  read(control.listWorkerActorAssignments, ["controller", "agent"], worker),
  read(WatchService.method.watchWorkers, ["controller"]),

  change(WorkerService.method.registerWorker, ["agent"], worker),
  change(WorkerService.method.requestActorSuspend, ["agent"], actor),
  change(AgentService.method.attach, ["agent"], ({ message }) =>
    message.case === "hello" ? { name: message.value.worker } : undefined,
  ),

  change(control.createAtespace, ["admin"], (request) => request.atespace?.metadata),
  read(control.getAtespace, ["viewer"], (request) => ({ atespace: request.atespace?.name })),
  read(control.listAtespaces, ["viewer"]),
  change(control.deleteAtespace, ["admin"], (request) => request.atespace),

  change(control.createActorTemplate, ["editor"], (request) => request.actorTemplate?.metadata),
  read(control.getActorTemplate, ["viewer"], template),
  read(control.listActorTemplates, ["viewer"], atespace),
  change(control.deleteActorTemplate, ["editor"], template),

  change(control.createActor, ["editor"], actorSpec, usedTemplate),
  read(control.getActor, ["viewer"], actor),
  read(control.listActors, ["viewer"], atespace),
  change(control.updateActor, ["editor"], actorSpec, usedTemplate),
  change(control.resumeActor, ["editor"], actor),
  change(control.suspendActor, ["editor"], actor),
  change(control.pauseActor, ["editor"], actor),
  change(control.revertActor, ["editor"], actor),
  change(RecoveryService.method.recoverActor, ["editor"], actor),
  change(control.deleteActor, ["editor"], actor),
  read(WatchService.method.watchActors, ["viewer"], atespace),
  read(LogService.method.getActorLogs, ["viewer"], actor),
  read(FleetService.method.explainPlacement, ["viewer"], actor),

  change(capacity.resizeActor, ["editor"], actor),
  change(capacity.taintWorker, ["admin"], worker),
  change(capacity.cordonWorker, ["admin"], worker),
  change(capacity.uncordonWorker, ["admin"], worker),
  change(capacity.evacuateWorker, ["admin"], worker),

  change(
    pools.createWarmPool,
    ["editor"],
    (request) => request.warmPool?.metadata,
    (request) => request.warmPool?.actorTemplate,
  ),
  read(pools.getWarmPool, ["viewer"], pool),
  read(pools.listWarmPools, ["viewer"], atespace),
  change(pools.scaleWarmPool, ["editor"], pool),
  change(pools.deleteWarmPool, ["editor"], pool),
  change(pools.claimActor, ["editor"], pool),

  read(survey.summarizeFleet, ["controller"]),
  read(survey.findWorkers, ["controller"]),
  read(survey.mapWorkers, ["controller"]),
  read(survey.summarizeActors, ["viewer"], atespace),
  read(survey.findActors, ["viewer"], atespace),

  read(FleetService.method.checkLedger, ["admin"]),
]);

/** Probes and load balancers have no credentials. */
export function isPublic(method: DescMethod): boolean {
  return method.parent === Health;
}

/** Throws for an RPC that has no rule, so that a server that forgot one does not start. */
export function ruleFor(method: DescMethod): Rule {
  if (method.parent.name === "ServerReflection") return { roles: [], changes: false };
  const rule = RULES.get(method);
  if (!rule) throw new Error(`${method.parent.typeName}/${method.name} has no access rule`);
  return rule;
}

/**
 * Without a request, as when a stream opens, the role in any atespace will do. So it will for a request
 * that names none: a list is then narrowed to the caller's atespaces, and anything else is invalid.
 */
export function authorize(rule: Rule, caller: Caller, request: Message | undefined): void {
  const scope = request && rule.target?.(request)?.atespace;
  const held = rule.roles.filter((role) => hasRole(caller, role, scope));
  if (held.length === 0 && rule.roles.length > 0) throw lacks(caller, rule.roles, scope);
  if (held.length === 1 && held[0] === "agent" && !caller.node) {
    throw new Refusal(
      "PERMISSION_DENIED",
      `the credential of ${caller.subject} names no node; an agent needs a node's certificate or a pod-bound token`,
    );
  }
  const used = request && rule.template?.(request)?.atespace;
  if (used && !hasRole(caller, "viewer", used)) throw lacks(caller, ["viewer"], used);
}

function lacks({ subject }: Caller, roles: readonly Role[], scope = ""): Refusal {
  const scoped = (roles[0] === "editor" || roles[0] === "viewer") && DNS_LABEL.test(scope);
  return new Refusal(
    "PERMISSION_DENIED",
    `${subject} lacks the role ${roles.join(" or ")}${scoped ? ` in atespace ${scope}` : ""}; bind it in the server's policy`,
  );
}
