import { create } from "@bufbuild/protobuf";
import { AttributeEntrySchema, type SandboxRuntime } from "../../gen/ateapi/common_pb.js";
import type { Toleration } from "../../gen/ateapi/template_pb.js";
import { type StoredDemand, StoredDemandSchema } from "../../gen/berth/store/v1/store_pb.js";
import { actorSize, resourcesIn, type Size, toResources } from "../model/size.js";

/** What an actor asks of a worker. No field is optional, so that code which makes or copies one cannot leave one out. */
export interface Demand {
  readonly sandboxClass: string;
  /** Pairs rather than a map: the template and the actor may ask for different values of one key. */
  readonly labels: readonly (readonly [key: string, value: string])[];
  readonly tolerations: readonly Toleration[];
  readonly size: Size;
  /** The worker that holds the actor's local snapshot, or empty. */
  readonly holder: string;
  /** The snapshot store that holds its durable one, or empty. */
  readonly store: string;
  /** The runtime whose memory image is to be restored. */
  readonly memoryOf: SandboxRuntime | undefined;
  /** What the worker's agent must be able to do. */
  readonly features: readonly string[];
  /** It has nothing for an agent to start. */
  readonly placementOnly: boolean;
}

/** Equal for equal demands, which are said to have one *shape*. Answers are cached by it. */
export function shapeKey(demand: Demand): string {
  const parts: Record<keyof Demand, string> = {
    sandboxClass: demand.sandboxClass,
    labels: demand.labels.join(" "),
    tolerations: demand.tolerations
      .map(({ key, operator, value }) => `${key},${operator},${value}`)
      .join(" "),
    size: resourcesIn(demand.size)
      .map((name) => `${name}=${demand.size[name]}`)
      .join(" "),
    holder: demand.holder,
    store: demand.store,
    memoryOf: demand.memoryOf ? JSON.stringify(demand.memoryOf.version ?? null) : "",
    features: demand.features.join(" "),
    placementOnly: String(demand.placementOnly),
  };
  return Object.values(parts).join("\n");
}

/** The form in which a waiting actor's demand is stored. */
export function toStored({ size, ...demand }: Demand): StoredDemand {
  const fields: Pick<StoredDemand, keyof typeof demand | "resources"> = {
    ...demand,
    labels: demand.labels.map(([key, value]) => create(AttributeEntrySchema, { key, value })),
    tolerations: [...demand.tolerations],
    features: [...demand.features],
    resources: toResources(size),
  };
  return create(StoredDemandSchema, fields);
}

export function fromStored(stored: StoredDemand): Demand {
  const { sandboxClass, tolerations, holder, store, memoryOf, features, placementOnly } = stored;
  const labels = stored.labels.map(({ key, value }) => [key, value] as const);
  const size = actorSize(stored.resources);
  // With no spread, for the reason that `copyWith` gives. Every change of a worker reads each waiting demand.
  return { sandboxClass, labels, tolerations, size, holder, store, memoryOf, features, placementOnly };
}
