import type { VNode } from "preact";

interface Props {
  summary: string;
  /** Where this page starts, unless it is the first. */
  page: string | undefined;
  /** Where the next one starts, unless this is the last. */
  next: string | undefined;
  nextLabel?: string;
  hrefOf: (page: string | undefined) => string;
}

export function Pager({ summary, page, next, nextLabel = "Next page", hrefOf }: Props): VNode {
  return (
    <nav class="pager" aria-label="Pages">
      <span class="muted">{summary}</span>
      {page && <a href={hrefOf(undefined)}>First page</a>}
      {next && <a href={hrefOf(next)}>{nextLabel}</a>}
    </nav>
  );
}
