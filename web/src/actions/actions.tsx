import type { DescMethod } from "@bufbuild/protobuf";
import { type CallOptions, Code, ConnectError } from "@connectrpc/connect";
import type { ComponentChildren, TargetedMouseEvent, VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { isFromBerth, optionOf } from "../../../src/client/errors.js";
import { access } from "../data/api.js";
import { SLOW, usePoll } from "../data/live.js";
import { askForToken } from "../data/session.js";
import { plainText } from "../format.js";
import { rpcName } from "../../../src/model/rpc-name.js";
import { Dialog } from "./dialog.js";

/** A resume may have to pull an image, and a suspend to upload gigabytes. */
const ACTION_MS_MAX = 15 * 60_000;

export interface Action {
  readonly label: string;
  /** It is offered only if the server says that the caller may call this. */
  readonly method: DescMethod;
  /** What is asked before it runs. It ends in `Confirm`. */
  readonly dialog?: { readonly title: string; readonly body: VNode };
  /** Makes the call with the dialog's fields, and says what came of it. */
  readonly run: (options: CallOptions, fields: FormData) => Promise<ComponentChildren>;
  /** What to offer after a refusal, by the request's field that the server says would lift it. */
  readonly otherwise?: Readonly<Record<string, Action>>;
}

interface Outcome {
  readonly text: ComponentChildren;
  readonly failed?: true;
  readonly offer?: Action;
  /** The object's state when the action began. */
  readonly state?: string;
}

interface Props {
  /** A worker has none. */
  atespace?: string;
  /** What a refusal offered is withdrawn when this changes, since it may by then destroy something else. */
  state?: string;
  actions: readonly Action[];
}

/** The buttons that the caller's role allows, and how the last one fared. */
export function Actions({ atespace = "", state, actions }: Props): VNode {
  const allowed = usePoll(atespace, (options) => access.listActions({ atespace }, options), SLOW).data;
  const [asking, setAsking] = useState<Action>();
  const [running, setRunning] = useState<readonly string[]>([]);
  const [outcome, setOutcome] = useState<Outcome>();

  useLayoutEffect(() => {
    if (!outcome?.offer || outcome.state === state) return;
    if (asking === outcome.offer) setAsking(undefined);
    setOutcome({ text: `“${outcome.offer.label}” is no longer offered, because the state has changed.` });
  }, [state, outcome]);

  async function run(action: Action, fields: FormData): Promise<void> {
    setOutcome(undefined);
    setRunning((labels) => [...labels, action.label]);
    try {
      setOutcome({ text: await action.run({ timeoutMs: ACTION_MS_MAX }, fields) });
    } catch (error) {
      setOutcome({ ...failureOf(action, ConnectError.from(error)), state });
    }
    setRunning((labels) => labels.filter((label) => label !== action.label));
  }

  function button(action: Action): VNode {
    const busy = running.includes(action.label);
    function press(): void {
      if (busy) return;
      if (action.dialog) setAsking(action);
      else void run(action, new FormData());
    }
    // A button that is really disabled would lose the focus.
    return (
      <button key={action.label} aria-disabled={busy} onClick={press}>
        {action.label}
        {action.dialog && "…"}
      </button>
    );
  }

  if (!allowed) return <p class="toolbar" aria-busy="true" />;
  const offered = actions.filter(({ method }) => allowed.methods.includes(rpcName(method)));
  return (
    <div class="stack" onClickCapture={ignoreSecondClick}>
      <div class="toolbar" role="group" aria-label="Actions">
        {offered.map(button)}
        {offered.length === 0 && actions.length > 0 && (
          <span class="muted">The roles of {allowed.subject} allow no changes here.</span>
        )}
        <span role="status" class="muted">
          {running.length > 0
            ? `${running.join(", ")}: waiting for the server…`
            : !outcome?.failed && outcome?.text}
        </span>
      </div>
      {outcome?.failed && (
        <div class="failure">
          <p role="alert">{outcome.text}</p>
          {outcome.offer && button(outcome.offer)}
        </div>
      )}
      {asking?.dialog && (
        <Dialog
          title={asking.dialog.title}
          onConfirm={(fields) => void run(asking, fields)}
          onClose={() => setAsking(undefined)}
        >
          {asking.dialog.body}
        </Dialog>
      )}
    </div>
  );
}

/** By a double click's second half, Uncordon may stand where Cordon was, or a dialog's button under the pointer. */
function ignoreSecondClick(event: TargetedMouseEvent<HTMLElement>): void {
  if (event.detail < 2 || !(event.target instanceof HTMLButtonElement)) return;
  event.preventDefault();
  event.stopPropagation();
}

function failureOf({ label, otherwise }: Action, error: ConnectError): Outcome {
  if (error.code === Code.Unauthenticated) askForToken(error.rawMessage);
  const lead = isFromBerth(error)
    ? `${label}:`
    : `${label} got no answer from Berth, and may or may not have happened:`;
  return {
    failed: true,
    text: (
      <>
        <strong>{lead}</strong> {plainText(error.rawMessage)}
      </>
    ),
    offer: otherwise?.[optionOf(error) ?? ""],
  };
}
