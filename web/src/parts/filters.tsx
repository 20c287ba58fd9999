import type { ConnectError } from "@connectrpc/connect";
import type { VNode } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { violationsOf } from "../../../src/client/errors.js";
import { titleText } from "../format.js";
import { type List, listHref, type Query } from "../route.js";
import { labelOf, type Word } from "../words.js";

export interface Field {
  readonly name: keyof Query;
  /** The request's field, by which a refusal names it. */
  readonly path: string;
  readonly example?: string;
  readonly choices?: readonly Word<unknown>[];
}

interface Props {
  list: List;
  fields: readonly Field[];
  /** Without the place in the list, since a new filter starts at the first page. */
  filter: Query;
  refusal: ConnectError | undefined;
}

export function Filters({ list, fields, filter, refusal }: Props): VNode {
  const id = useId();
  const [draft, setDraft] = useState(filter);
  const applied = listHref(list, filter);
  useLayoutEffect(() => setDraft(filter), [applied]);

  /** The address that the last choice made, for as long as its menu has the focus. */
  const chosen = useRef("");

  function submit(event: Event): void {
    event.preventDefault();
    location.hash = listHref(list, draft);
  }

  /** Each arrow key in a menu is a choice, so a run of them shares one entry in the history. */
  function choose(query: Query): void {
    const continues = chosen.current === location.hash;
    chosen.current = listHref(list, query);
    if (continues) location.replace(chosen.current);
    else location.hash = chosen.current;
  }

  return (
    <form class="card filters" aria-label="Filters" onSubmit={submit}>
      {fields.map(({ name, path, example, choices }) => {
        const problem = problemWith(path, refusal);
        const shared = { id: id + name, value: draft[name] ?? "" };
        return (
          <div class={example && "wide"}>
            <label for={shared.id}>{titleText(name)}</label>
            {choices ? (
              <select
                {...shared}
                onChange={(event) => choose({ ...draft, [name]: event.currentTarget.value })}
                onBlur={() => (chosen.current = "")}
              >
                <option value="">Any</option>
                {choices.map((word) => (
                  <option value={word.slug}>{labelOf(word)}</option>
                ))}
              </select>
            ) : (
              <input
                {...shared}
                placeholder={example}
                autocapitalize="none"
                spellcheck={false}
                aria-invalid={problem !== undefined}
                aria-describedby={problem && `${shared.id}-problem`}
                onInput={(event) => setDraft({ ...draft, [name]: event.currentTarget.value })}
              />
            )}
            {problem && (
              <p id={`${shared.id}-problem`} class="problem" role="alert">
                {problem}
              </p>
            )}
          </div>
        );
      })}
      <p class="actions">
        <button class="primary">Apply</button>
        <a href={listHref(list)} onClick={() => setDraft({})}>
          Clear
        </a>
      </p>
    </form>
  );
}

/** Whether the refusal is of one of the form's fields. The form then shows it, and the list need not. */
export function blamesField(fields: readonly Field[], refusal: ConnectError | undefined): boolean {
  return fields.some(({ path }) => problemWith(path, refusal));
}

function problemWith(path: string, refusal: ConnectError | undefined): string | undefined {
  return refusal && violationsOf(refusal).find(({ field }) => field === path)?.description;
}
