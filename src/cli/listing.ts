import type { Actor } from "../../gen/ateapi/actor_pb.js";
import type { BerthClient } from "../client/client.js";
import { ATESPACE_DEFAULT, type CommonFlags } from "./flags.js";
import { actors } from "./kinds/actors.js";
import { type Kind, refsTo, type Resource } from "./kinds/kind.js";
import { templates } from "./kinds/templates.js";
import type { Layout } from "./output/resources.js";
import type { LabelTest } from "./selector.js";
import type { Session } from "./session.js";
import { UsageError } from "./usage.js";

export interface ListingFlags extends CommonFlags {
  readonly allAtespaces?: true;
  readonly selector?: LabelTest;
  readonly sandboxClass?: string;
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
  if (flags.allAtespaces && kind.scoped && names.length > 0) {
    throw new UsageError("a name is looked up in one atespace: use -a ATESPACE in place of -A.");
  }
}

export function layoutOf({ kind, names, flags }: Listing): Layout {
  const filtered = Boolean(flags.selector ?? flags.sandboxClass);
  const where =
    kind.scoped && !flags.allAtespaces ? ` in atespace ${flags.atespace ?? ATESPACE_DEFAULT}` : "";
  return {
    format: flags.output ?? "table",
    single: names.length === 1 && !filtered,
    withAtespace: kind.scoped && flags.allAtespaces,
    whenEmpty: `No ${kind.plural}${where}${filtered ? " match" : ""}.`,
  };
}

/** The API has no filters, so they are applied here, a page at a time. */
export async function* pagesOf(session: Session, listing: Listing): AsyncGenerator<Resource[]> {
  const { kind, flags } = listing;
  const templatesOfClass = new Map<string, boolean>();
  for await (let page of unfilteredPages(session, listing)) {
    const { selector, sandboxClass } = flags;
    if (selector) page = page.filter((object) => selector(kind.labelsOf?.(object) ?? {}));
    if (sandboxClass && kind === actors) {
      page = await actorsOfClass(session.client, page as Actor[], sandboxClass, templatesOfClass);
    } else if (sandboxClass) {
      page = page.filter((object) => kind.classOf?.(object) === sandboxClass);
    }
    yield page;
  }
}

async function* unfilteredPages(
  { client, attempt }: Session,
  { kind, names, flags }: Listing,
): AsyncGenerator<Resource[]> {
  if (names.length === 0)
    yield* kind.list(client, flags.allAtespaces ? "" : (flags.atespace ?? ATESPACE_DEFAULT));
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
