import { type Timestamp, timestampDate } from "@bufbuild/protobuf/wkt";
import type { VNode } from "preact";
import type { Resources, SandboxRuntime } from "../../../gen/ateapi/common_pb.js";
import { pathOf, type Ref } from "../../../src/model/refs.js";
import { titleText } from "../format.js";
import { actorHref, workerHref } from "../route.js";
import type { Word } from "../words.js";

// Each of these is undefined where there is nothing to show, so that a table or a list of facts can tell.

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function badge({ slug, tone }: Pick<Word<unknown>, "slug" | "tone">): VNode {
  return <span class={`badge ${tone}`}>{titleText(slug)}</span>;
}

export function time(timestamp: Timestamp | undefined): VNode | undefined {
  const date = timestamp && timestampDate(timestamp);
  return (
    date && (
      <time dateTime={date.toISOString()} title={date.toISOString()}>
        {TIME.format(date)}
      </time>
    )
  );
}

export function pairs(entries: readonly (readonly [string, string])[]): VNode | undefined {
  const texts = entries.map(([key, value]) => (value ? `${key}=${value}` : key)).sort();
  return texts.length > 0 ? (
    <span class="chips">
      {texts.map((text) => (
        <code>{text}</code>
      ))}
    </span>
  ) : undefined;
}

export function size(resources: Resources | undefined): VNode | undefined {
  return pairs(resources?.limits.map(({ name, quantity }) => [name, quantity]) ?? []);
}

export function runtime(offered: SandboxRuntime | undefined): VNode | undefined {
  return (
    offered && (
      <>
        {offered.sandboxClass} {offered.version?.schemaVersion}{" "}
        {pairs(offered.version?.attributes.map(({ key, value }) => [key, value]) ?? [])}
      </>
    )
  );
}

export function workerLink(name: string | undefined): VNode | undefined {
  return name ? <a href={workerHref(name)}>{name}</a> : undefined;
}

export function actorLink(ref: Ref | undefined): VNode | undefined {
  return ref && <a href={actorHref(ref.atespace, ref.name)}>{refText(ref)}</a>;
}

export function refText(ref: Ref | undefined): string {
  return ref ? pathOf(ref) : "";
}
