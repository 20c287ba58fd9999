import { type Actor, ActorState } from "../../../gen/ateapi/actor_pb.js";
import type { EgressPolicy } from "../../../gen/ateapi/egress_pb.js";
import type { Tag } from "../../../gen/ateapi/tag_pb.js";
import type { ActorTemplate } from "../../../gen/ateapi/template_pb.js";
import type { Worker } from "../../../gen/ateapi/worker_pb.js";
import type { Quota } from "../../../gen/berth/v1/quota_pb.js";
import type { Secret } from "../../../gen/berth/v1/secret_pb.js";
import type { WarmPool } from "../../../gen/berth/v1/warm_pool_pb.js";
import type { BerthClient } from "../../client/client.js";
import { stateOf } from "../../model/actor.js";
import { templateWithDefaults, workerWithDefaults } from "../../model/defaults.js";
import { metadataOf, pathOf, present, type Ref, refTo } from "../../model/refs.js";
import { obstacleToSwap, ROLLOUT_LABEL } from "../../model/template-swap.js";
import { actors } from "../kinds/actors.js";
import { egressPolicies } from "../kinds/egress-policies.js";
import type { ManifestKind, Resource } from "../kinds/kind.js";
import { quotas } from "../kinds/quotas.js";
import { secrets } from "../kinds/secrets.js";
import { tags } from "../kinds/tags.js";
import { templates } from "../kinds/templates.js";
import { warmPools } from "../kinds/warm-pools.js";
import { workers } from "../kinds/workers.js";
import { retryOnConflict } from "../retry.js";

// How an object of each kind is brought to match its manifest.

/** An object on the server, and what a manifest wants it to be. */
interface Pair<T extends Resource = Resource> {
  readonly live: T;
  readonly wanted: T;
}

/** Finds a template on the server, or else in the manifests. */
type FindTemplate = (ref: Ref) => Promise<ActorTemplate | undefined>;

interface Updater<T extends Resource = Resource> {
  /** The wanted object, with what the server would fill in or is to keep. */
  complete?(pair: Pair<T>): T;
  /** Why a field that differs cannot change, and the way forward. It follows the field's name. */
  obstacle?(
    field: string,
    pair: Pair<T>,
    findTemplate: FindTemplate,
  ): string | undefined | Promise<string | undefined>;
  /** `fields` are those that differ. */
  update?(client: BerthClient, pair: Pair<T>, fields: ReadonlySet<string>): Promise<unknown>;
}

const template: Updater<ActorTemplate> = {
  complete: ({ wanted }) => templateWithDefaults(wanted),
  obstacle: (_, { live }) =>
    `cannot change, since no template does. Give the new one another name, apply it, and run 'berth rollout ${pathOf(metadataOf(live))} --to NEW'`,
};

const worker: Updater<Worker> = {
  // The epoch counts the worker's restarts, so one that a manifest has from earlier is no difference.
  complete: ({ live, wanted }) => ({
    ...workerWithDefaults(wanted),
    epoch: wanted.epoch > live.epoch ? wanted.epoch : live.epoch,
  }),
  obstacle: (field) =>
    ["labels", "taints", "epoch"].includes(field)
      ? undefined
      : "cannot change. Write the value that the worker has, or evacuate the worker, delete it and apply again",
  async update(client, { live, wanted }, fields) {
    const ref = refTo(live);
    // Taints come first, so that the new labels draw no actor that the new taints keep away.
    if (fields.has("taints")) {
      const remove = dropped(live.taints, wanted.taints, ({ key }) => key);
      await client.capacity.taintWorker({ worker: ref, add: wanted.taints, remove });
    }
    if (!fields.has("labels") && !fields.has("epoch")) return;
    await retryOnConflict(["STALE_VERSION"], async () => {
      const now = await workers.get(client, ref);
      const epoch = fields.has("epoch") ? wanted.epoch : now.epoch;
      await client.control.updateWorker({
        worker: { ...now, status: undefined, labels: wanted.labels, epoch },
      });
    });
  },
};

const actor: Updater<Actor> = {
  complete({ live, wanted }) {
    const isRolloutLabel = ([key]: [string, string]): boolean => key === ROLLOUT_LABEL;
    const labels = [
      ...Object.entries(wanted.labels).filter((label) => !isRolloutLabel(label)),
      ...Object.entries(live.labels).filter(isRolloutLabel),
    ];
    return {
      ...wanted,
      labels: Object.fromEntries(labels),
      actorTemplate: wanted.actorTemplate ?? live.actorTemplate,
      sourceTag: wanted.sourceTag ?? live.sourceTag,
    };
  },
  async obstacle(field, { live, wanted }, findTemplate) {
    if (field === "sourceTag")
      return "cannot change. Give the actor another name, or delete it and apply again";
    if ((field === "ttlSeconds" || field === "idleSuspendSeconds") && wanted[field] === undefined)
      return "cannot be left out once it is set. Write a number of seconds, or 0 for never";
    if (field !== "actorTemplate") return undefined;
    const [before, after] = [present(live.actorTemplate), present(wanted.actorTemplate)];
    const [from, to] = await Promise.all([findTemplate(before), findTemplate(after)]);
    const misfit = from && to && obstacleToSwap(live, from, to);
    if (misfit) return `cannot change: ${misfit}`;
    if (stateOf(live) === ActorState.SUSPENDED) return undefined;
    return `cannot change while the actor is ${ActorState[stateOf(live)]}. Suspend it, or apply the template by itself and run 'berth rollout ${pathOf(before)} --to ${pathOf(after)}'`;
  },
  async update(client, { live, wanted }, fields) {
    const ref = refTo(live);
    if (fields.has("actorTemplate") || fields.has("workerSelector")) {
      await retryOnConflict(["STALE_VERSION"], async () => {
        const now = await actors.get(client, ref);
        const { actorTemplate } = fields.has("actorTemplate") ? wanted : now;
        await client.control.updateActor({
          actor: { metadata: now.metadata, actorTemplate, workerSelector: wanted.workerSelector },
        });
      });
    }
    if ([...fields].every((field) => field === "actorTemplate" || field === "workerSelector")) return;
    const settings = {
      labels: wanted.labels,
      removeLabels: dropped(Object.keys(live.labels), Object.keys(wanted.labels), (key) => key),
      env: wanted.env,
      removeEnv: dropped(live.env, wanted.env, ({ name }) => name),
      publicPorts: wanted.publicPorts,
      removePublicPorts: dropped(live.publicPorts, wanted.publicPorts, (port) => port),
      allPortsPublic: wanted.allPortsPublic,
      annotations: wanted.annotations,
      removeAnnotations: dropped(
        Object.keys(live.annotations),
        Object.keys(wanted.annotations),
        (key) => key,
      ),
      noWake: wanted.noWake,
      idleSuspendSeconds: wanted.idleSuspendSeconds,
      // Sending either starts the time afresh.
      ttlSeconds: fields.has("ttlSeconds") ? wanted.ttlSeconds : undefined,
      ttlMode: fields.has("ttlMode") ? wanted.ttlMode : undefined,
    };
    await client.settings.configureActor({ actor: ref, settings });
  },
};

const warmPool: Updater<WarmPool> = {
  async update({ warmPools: service }, { live, wanted: { actorTemplate, size } }, fields) {
    // The template comes first, or a pool that grows would start members of the old one.
    if (fields.has("actorTemplate"))
      await service.setWarmPoolTemplate({ warmPool: refTo(live), actorTemplate });
    if (fields.has("size")) await service.scaleWarmPool({ warmPool: refTo(live), size });
  },
};

const tag: Updater<Tag> = {
  obstacle: (field) =>
    field === "scope" ? undefined : "cannot change. Give the tag another name, or delete it and apply again",
  update: ({ control }, { live, wanted }) =>
    control.updateTag({ tag: { ...wanted, metadata: live.metadata } }),
};

const secret: Updater<Secret> = {
  obstacle: (_, { wanted }) =>
    wanted.value
      ? undefined
      : "can change only together with the value. Add the value, or use 'berth set secret'",
  update: (client, { live, wanted }) =>
    client.secrets.replaceSecret({ secret: { ...wanted, metadata: live.metadata } }),
};

const quota: Updater<Quota> = { update: (client, { wanted }) => quotas.create(client, wanted) };

const egressPolicy: Updater<EgressPolicy> = {
  update: ({ control }, { live, wanted }) =>
    control.updateActorEgressPolicy({
      actor: refTo(wanted),
      egressPolicy: { ...wanted, metadata: live.metadata },
    }),
};

const UPDATERS = new Map<ManifestKind, Updater>([
  [templates, template],
  [workers, worker],
  [actors, actor],
  [warmPools, warmPool],
  [tags, tag],
  [secrets, secret],
  [quotas, quota],
  [egressPolicies, egressPolicy],
]);

/** An atespace has no updater, since it has nothing but its name. */
export function updaterOf(kind: ManifestKind): Updater {
  return UPDATERS.get(kind) ?? {};
}

/** The keys of the items that only `before` has. */
function dropped<Item, Key>(
  before: readonly Item[],
  after: readonly Item[],
  keyOf: (item: Item) => Key,
): Key[] {
  const kept = new Set(after.map(keyOf));
  return before.map(keyOf).filter((key) => !kept.has(key));
}
