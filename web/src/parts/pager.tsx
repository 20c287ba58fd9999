import type { VNode } from "preact";

interface Props {
  summary: string;
  first?: string;
  next?: string;
  nextLabel?: string;
}

export function Pager({ summary, first, next, nextLabel = "Next page" }: Props): VNode {
  return (
    <nav class="pager" aria-label="Pages">
      <span class="muted">{summary}</span>
      {first && <a href={first}>First page</a>}
      {next && <a href={next}>{nextLabel}</a>}
    </nav>
  );
}
