import { Code, type ConnectError } from "@connectrpc/connect";
import type { ComponentChildren, VNode } from "preact";
import { useId } from "preact/hooks";
import type { Live } from "../data/live.js";

export function Section({ title, children }: { title: string; children: ComponentChildren }): VNode {
  const id = useId();
  return (
    <section class="card" aria-labelledby={id}>
      <h2 id={id}>{title}</h2>
      {children}
    </section>
  );
}

/** Shows a query's data, or why there is none. */
export function Loaded<T>({
  live,
  children,
}: {
  live: Live<T>;
  children: (data: T) => ComponentChildren;
}): VNode {
  if (live.refusal) return <Refused refusal={live.refusal} />;
  return live.data === undefined ? <p class="empty">Waiting for the server…</p> : <>{children(live.data)}</>;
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
