import type { ConnectError } from "@connectrpc/connect";
import type { VNode } from "preact";
import { useId, useLayoutEffect, useState } from "preact/hooks";
import { violationsOf } from "../../../src/client/errors.js";
import { titleText } from "../format.js";
import { type List, listHref, type Query } from "../route.js";
import type { Word } from "../words.js";

export interface Field<L extends List> {
  readonly name: keyof Query<L> & string;
  /** The request's field, by which a refusal names it. */
  readonly path: string;
  readonly example?: string;
  readonly choices?: readonly Word<unknown>[];
}

interface Props<L extends List> {
  list: L;
  fields: readonly Field<L>[];
  /** Without the place in the list, since a new filter starts at the first page. */
  filter: Query<L>;
  refusal: ConnectError | undefined;
}

export function Filters<L extends List>({ list, fields, filter, refusal }: Props<L>): VNode {
  const id = useId();
  const [draft, setDraft] = useState(filter);
  const applied = listHref(list, filter);
  useLayoutEffect(() => setDraft(filter), [applied]);

  function apply(event: Event, query: Query<L>): void {
    event.preventDefault();
    location.hash = listHref(list, query);
  }

  return (
    <form class="card filters" aria-label="Filters" onSubmit={(event) => apply(event, draft)}>
      {fields.map(({ name, path, example, choices }) => {
        const problem = problemWith(path, refusal);
        const shared = { id: id + name, value: draft[name] ?? "" };
        return (
          <div class={example && "wide"}>
            <label for={shared.id}>{titleText(name)}</label>
            {choices ? (
              <select
                {...shared}
                onChange={(event) => apply(event, { ...draft, [name]: event.currentTarget.value })}
              >
                <option value="">Any</option>
                {choices.map(({ slug }) => (
                  <option value={slug}>{titleText(slug)}</option>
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
        <a href={listHref(list)} onClick={() => setDraft({} as Query<L>)}>
          Clear
        </a>
      </p>
    </form>
  );
}

/** Whether the refusal is of one of the form's fields. The form then shows it, and the list need not. */
export function blamesField<L extends List>(
  fields: readonly Field<L>[],
  refusal: ConnectError | undefined,
): boolean {
  return fields.some(({ path }) => problemWith(path, refusal));
}

function problemWith(path: string, refusal: ConnectError | undefined): string | undefined {
  return refusal && violationsOf(refusal).find(({ field }) => field === path)?.description;
}
