import type { Actor } from "../../gen/ateapi/actor_pb.js";
import type { BerthClient } from "../client/client.js";
import { ATESPACE_DEFAULT, type CommonFlags } from "./flags.js";
import { actors } from "./kinds/actors.js";
import { type Kind, refsTo, type Resource } from "./kinds/kind.js";
import { templates } from "./kinds/templates.js";
import { workers } from "./kinds/workers.js";
import type { Layout } from "./output/resources.js";
import type { LabelTest } from "./selector.js";
import type { Session } from "./session.js";
import { UsageError } from "./usage.js";

export interface ListingFlags extends CommonFlags {
  readonly allAtespaces?: true;
  readonly selector?: LabelTest;
  readonly sandboxClass?: string;
  readonly watch?: true;
}

/** The objects that `get` or `top` was asked for. */
export interface Listing {
  readonly kind: Kind;
  readonly names: readonly string[];
  readonly flags: ListingFlags;
}

export function checkListing({ kind, names, flags }: Listing): void {
  if (flags.selector && !kind.labelsOf) throw new UsageError(`${kind.plural} have no labels: leave out -l.`);
  if (flags.sandboxClass && !kind.classOf && kind !== actors) {
    throw new UsageError(`${kind.plural} have no class: leave out --sandbox-class.`);
  }
  if (flags.watch && kind !== workers && kind !== actors)
    throw new UsageError("only workers and actors can be watched: leave out --watch.");
  if (flags.watch && names.includes("")) throw new UsageError("a name is empty: give one.");
  if (flags.allAtespaces && kind.scoped && names.length > 0) {
    throw new UsageError("a name is looked up in one atespace: use -a ATESPACE in place of -A.");
  }
}

export function layoutOf({ kind, names, flags }: Listing): Layout {
  const narrowed = Boolean(flags.selector ?? flags.sandboxClass);
  const where =
    kind.scoped && !flags.allAtespaces ? ` in atespace ${flags.atespace ?? ATESPACE_DEFAULT}` : "";
  return {
    format: flags.output ?? "table",
    single: names.length === 1 && !narrowed,
    withAtespace: kind.scoped && flags.allAtespaces,
    whenEmpty: `No ${kind.plural}${where}${narrowed ? " match" : ""}.`,
  };
}

/** The API has no filters, so they are applied here, a page at a time. */
export async function* pagesOf(session: Session, listing: Listing): AsyncGenerator<Resource[]> {
  const templatesOfClass = new Map<string, boolean>();
  for await (const page of unfilteredPages(session, listing))
    yield await filtered(session.client, listing, page, templatesOfClass);
}

export async function filtered(
  client: BerthClient,
  { kind, flags: { selector, sandboxClass } }: Listing,
  page: Resource[],
  templatesOfClass: Map<string, boolean>,
): Promise<Resource[]> {
  if (selector) page = page.filter((object) => selector(kind.labelsOf?.(object) ?? {}));
  if (!sandboxClass) return page;
  if (kind === actors) return actorsOfClass(client, page as Actor[], sandboxClass, templatesOfClass);
  return page.filter((object) => kind.classOf?.(object) === sandboxClass);
}

/** Empty means all. */
export function atespaceOf({ flags }: Listing): string {
  return flags.allAtespaces ? "" : (flags.atespace ?? ATESPACE_DEFAULT);
}

async function* unfilteredPages({ client, attempt }: Session, listing: Listing): AsyncGenerator<Resource[]> {
  const { kind, names, flags } = listing;
  if (names.length === 0) yield* kind.list(client, atespaceOf(listing));
  for (const ref of refsTo(kind, names, flags.atespace)) {
    const object = await attempt(() => kind.get(client, ref));
    if (object) yield [object];
  }
}

/** An actor's class is its template's. `known` saves asking for a template twice. */
async function actorsOfClass(
  client: BerthClient,
  page: readonly Actor[],
  sandboxClass: string,
  known: Map<string, boolean>,
): Promise<Actor[]> {
  const matching: Actor[] = [];
  for (const actor of page) {
    const { atespace = "", name = "" } = actor.actorTemplate ?? {};
    const key = `${atespace}/${name}`;
    if (!known.has(key)) {
      const { sandboxConfig } = await templates.get(client, { atespace, name });
      known.set(key, sandboxConfig?.sandboxClass === sandboxClass);
    }
    if (known.get(key)) matching.push(actor);
  }
  return matching;
}
