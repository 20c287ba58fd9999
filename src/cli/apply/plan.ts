import { isMessage } from "@bufbuild/protobuf";
import { type ActorTemplate, ActorTemplateSchema } from "../../../gen/ateapi/template_pb.js";
import { type Secret, SecretSchema } from "../../../gen/berth/v1/secret_pb.js";
import type { BerthClient } from "../../client/client.js";
import { reasonOf } from "../../client/errors.js";
import type { Ref } from "../../model/refs.js";
import { actors } from "../kinds/actors.js";
import type { Resource } from "../kinds/kind.js";
import { secrets } from "../kinds/secrets.js";
import { templates } from "../kinds/templates.js";
import type { Entry } from "../manifest/load.js";
import { violationsIn } from "../manifest/rules.js";
import { type Difference, differencesOf } from "./differences.js";
import { findLive, idOf, needsOf, type Target, targetOf } from "./references.js";
import { updaterOf } from "./updaters.js";

/** What applying one object would do. */
export interface Step {
  readonly outcome: "created" | "changed" | "unchanged";
  /** What the outcome alone would leave unsaid. */
  readonly remark?: string;
  readonly differences: readonly Difference[];
  /** Why it cannot be done. */
  readonly obstacles: readonly string[];
  readonly write?: () => Promise<unknown>;
}

/** Compares the objects of some manifests with the server's. It only reads. */
export class Planner {
  readonly #client: BerthClient;
  readonly #written: ReadonlyMap<string, Resource>;
  readonly #reads = new Map<string, Promise<Resource | undefined | "forbidden">>();

  constructor(client: BerthClient, entries: readonly Entry[]) {
    this.#client = client;
    this.#written = new Map(entries.map((entry) => [idOf(targetOf(entry)), entry.object]));
  }

  async stepFor(entry: Entry): Promise<Step> {
    const live = await findLive(this.#client, targetOf(entry));
    return live ? this.#change(entry, live) : this.#creation(entry);
  }

  async #creation(entry: Entry): Promise<Step> {
    const { kind, object } = entry;
    // The manifest was read without the rules that hold only for a new object, so they are checked here.
    const lacking = violationsIn(kind, object).map(({ field }) =>
      kind === secrets
        ? "value: is required for a new secret. Add it, or run 'berth create secret' first"
        : `${field}: must be above 0 in a new ${kind.name}`,
    );
    const obstacles = [...lacking, ...(await this.#missing(needsOf(entry)))];
    return { outcome: "created", differences: [], obstacles, write: () => kind.create(this.#client, object) };
  }

  async #change(entry: Entry, live: Resource): Promise<Step> {
    const { kind, object } = entry;
    const updater = updaterOf(kind);
    const pair = { live, wanted: updater.complete?.({ live, wanted: object }) ?? object };
    // A secret's value must never reach a difference, which is printed.
    const isSecret = isMessage(object, SecretSchema);
    const differences = differencesOf(
      kind,
      live,
      isSecret ? ({ ...object, value: "" } as Secret) : pair.wanted,
    );
    const fields = new Set(differences.map(({ path }) => path[0] ?? ""));
    if (fields.size === 0 && !(isSecret && object.value))
      return {
        outcome: "unchanged",
        remark: isSecret ? "its value was not compared" : undefined,
        differences,
        obstacles: [],
      };

    const moves = fields.has("actorTemplate");
    const obstacles = await this.#missing(needsOf(entry).filter((need) => moves && need.kind === templates));
    const blocked = new Map<string, string[]>();
    for (const field of fields) {
      const why = await updater.obstacle?.(field, pair, (ref) => this.#template(ref));
      const paths = differences.filter(({ path }) => path[0] === field).map(({ path }) => path.join("."));
      if (why) blocked.set(why, [...(blocked.get(why) ?? []), ...new Set(paths)]);
    }
    for (const [why, paths] of blocked) obstacles.push(`${paths.join(", ")}: ${why}`);
    const remark = isSecret
      ? "its value cannot be compared, so it is always written"
      : moves && kind === actors
        ? "its files are kept, and its memory is not"
        : undefined;
    return {
      outcome: "changed",
      remark,
      differences,
      obstacles,
      write: async () => updater.update?.(this.#client, pair, fields),
    };
  }

  async #missing(needs: readonly Target[]): Promise<string[]> {
    const missing: string[] = [];
    for (const need of needs) {
      if (!this.#written.has(idOf(need)) && !(await this.#find(need)))
        missing.push(`needs ${idOf(need)}, which neither the server nor the manifests have`);
    }
    return missing;
  }

  async #template(ref: Ref): Promise<ActorTemplate | undefined> {
    const target = { kind: templates, ref };
    const found = (await this.#find(target)) ?? this.#written.get(idOf(target));
    return isMessage(found, ActorTemplateSchema) ? found : undefined;
  }

  /**
   * Reads an object once, however many others name it. One that the caller may not read counts as present, since a
   * published tag can be used without being readable.
   */
  #find(target: Target): Promise<Resource | undefined | "forbidden"> {
    const found =
      this.#reads.get(idOf(target)) ??
      findLive(this.#client, target).catch((error: unknown) => {
        if (reasonOf(error) === "PERMISSION_DENIED") return "forbidden" as const;
        throw error;
      });
    this.#reads.set(idOf(target), found);
    return found;
  }
}
