import { Code, type ConnectError } from "@connectrpc/connect";
import type { ComponentChildren, VNode } from "preact";
import { useId } from "preact/hooks";
import type { Live } from "../data/live.js";

export function Section({
  title,
  tone,
  children,
}: {
  title: string;
  tone?: "bad";
  children: ComponentChildren;
}): VNode {
  const id = useId();
  return (
    <section class="card" data-tone={tone} aria-labelledby={id}>
      <h2 id={id}>{title}</h2>
      {children}
    </section>
  );
}

/** Shows a query's data, or why there is none. The data of an earlier query is dimmed until the new one answers. */
export function Loaded<T>({
  live: { data, refusal, loading },
  children,
}: {
  live: Live<T>;
  children: (data: T) => ComponentChildren;
}): VNode {
  return (
    <div class="stack" aria-busy={loading}>
      {refusal ? (
        <Refused refusal={refusal} />
      ) : data === undefined ? (
        <Empty>Waiting for the server…</Empty>
      ) : (
        children(data)
      )}
    </div>
  );
}

function Refused({ refusal }: { refusal: ConnectError }): VNode {
  return refusal.code === Code.PermissionDenied ? (
    <p class="empty">
      <strong>Your role does not allow this.</strong> {refusal.rawMessage}
    </p>
  ) : (
    <p class="problem">{refusal.rawMessage}</p>
  );
}

/** Says that there is nothing to show, and perhaps which command would change that. */
export function Empty({ command, children }: { command?: string; children: ComponentChildren }): VNode {
  return (
    <p class="empty">
      {children} {command && <code>{command}</code>}
    </p>
  );
}
