import { type Timestamp, timestampDate } from "@bufbuild/protobuf/wkt";
import type { VNode } from "preact";
import type { Resources, SandboxRuntime } from "../../../gen/ateapi/common_pb.js";
import type { EgressRule } from "../../../gen/ateapi/egress_pb.js";
import { allowancesOf } from "../../../src/model/egress.js";
import { pathOf, type Ref } from "../../../src/model/refs.js";
import { plainText, timeText } from "../format.js";
import { type Kind, objectHref } from "../route.js";
import { labelOf, type Word } from "../words.js";

// Each of these is undefined where there is nothing to show, so that a table or a list of facts can tell.

export function badge(word: Omit<Word<unknown>, "value">): VNode {
  return <span class={`badge ${word.tone}`}>{labelOf(word)}</span>;
}

export function time(timestamp: Timestamp | undefined): VNode | undefined {
  const date = timestamp && timestampDate(timestamp);
  return (
    date && (
      <time dateTime={date.toISOString()} title={date.toISOString()}>
        {timeText(date)}
      </time>
    )
  );
}

/** What the server or an agent said, which may quote a workload's output. */
export function message(text: string | undefined): VNode | undefined {
  return text ? <span class="message">{plainText(text)}</span> : undefined;
}

export function chips(texts: readonly string[]): VNode | undefined {
  return texts.length > 0 ? (
    <span class="chips">
      {texts.map((text) => (
        <code>{text}</code>
      ))}
    </span>
  ) : undefined;
}

export function pairs(values: Readonly<Record<string, string>> = {}): VNode | undefined {
  return chips(
    Object.entries(values)
      .map(([key, value]) => (value ? `${key}=${value}` : key))
      .sort(),
  );
}

export function size(resources: Resources | undefined): VNode | undefined {
  return chips(resources?.limits.map(({ name, quantity }) => `${name}=${quantity}`) ?? []);
}

/** What egress rules allow. */
export function destinations(rules: readonly EgressRule[]): VNode | string {
  const texts = rules
    .flatMap(allowancesOf)
    .map(({ hostname, port }) => `${hostname}:${port === "all" ? "*" : port}`);
  return chips(texts) ?? "Nothing is allowed";
}

export function runtime(offered: SandboxRuntime | undefined): VNode | undefined {
  return (
    offered && (
      <>
        {offered.sandboxClass} {offered.version?.schemaVersion}{" "}
        {chips(offered.version?.attributes.map(({ key, value }) => `${key}=${value}`) ?? [])}
      </>
    )
  );
}

export function link(kind: Kind, { atespace = "", name }: Partial<Ref> = {}): VNode | undefined {
  return name ? <a href={objectHref(kind, { atespace, name })}>{pathOf({ atespace, name })}</a> : undefined;
}

export function refText(ref: Ref | undefined): string {
  return ref ? pathOf(ref) : "";
}
