import type { ComponentChildren, TargetedSubmitEvent, VNode } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";

interface Props {
  title: string;
  onConfirm: (fields: FormData) => void;
  onClose: () => void;
  children: ComponentChildren;
}

/** A modal form. The focus starts on its first control, which is never the one that confirms. */
export function Dialog({ title, onConfirm, onClose, children }: Props): VNode {
  const id = useId();
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => dialog.current?.showModal(), []);

  function submit(event: TargetedSubmitEvent<HTMLFormElement>): void {
    event.preventDefault();
    onConfirm(new FormData(event.currentTarget));
    dialog.current?.close();
  }

  return (
    <dialog ref={dialog} aria-labelledby={id} onClose={onClose}>
      <form class="card" onSubmit={submit}>
        <h2 id={id}>{title}</h2>
        {children}
      </form>
    </dialog>
  );
}

/** The two buttons that end a dialog. */
export function Confirm({
  label,
  danger,
  disabled,
}: {
  label: string;
  danger?: boolean;
  disabled?: boolean;
}): VNode {
  return (
    <p class="toolbar confirm">
      <button type="button" onClick={(event) => event.currentTarget.closest("dialog")?.close()}>
        Cancel
      </button>
      <button class={danger ? "primary danger" : "primary"} disabled={disabled}>
        {label}
      </button>
    </p>
  );
}

/** The dialog of an action that destroys something. */
export function warning(title: string, loss: string, label: string): { title: string; body: VNode } {
  return {
    title,
    body: (
      <>
        <p>{loss} This cannot be undone.</p>
        <Confirm label={label} danger />
      </>
    ),
  };
}
