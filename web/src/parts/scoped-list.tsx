import type { CallOptions } from "@connectrpc/connect";
import type { ComponentChildren, VNode } from "preact";
import type { Named } from "../../../src/model/refs.js";
import { type Page, PAGE_ROWS } from "../data/api.js";
import { usePoll } from "../data/live.js";
import { countText, titleText } from "../format.js";
import { type List, listHref, type Query } from "../route.js";
import { blamesField, type Field, Filters } from "./filters.js";
import { Pager } from "./pager.js";
import { Empty, Loaded, Section } from "./section.js";
import { Table } from "./table.js";
import { refText } from "./values.js";

interface Props<T> {
  list: List;
  noun: string;
  query: Query;
  /** The filters besides the atespace. */
  fields?: readonly Field[];
  /** Makes the first one. */
  command: string;
  columns: readonly string[];
  ask: (
    request: { atespace?: string; options: { pageSize: number; pageToken?: string } },
    options: CallOptions,
  ) => Promise<Page<T>>;
  /** Stands between the filters and the list. */
  summary?: ComponentChildren;
  children: (row: T) => ComponentChildren[];
}

/** The filters and the pages of a list whose objects live in atespaces. */
export function ScopedList<T extends Named>(props: Props<T>): VNode {
  const { list, query, ask, summary } = props;
  const { page, ...filter } = query;
  const fields: readonly Field[] = [{ name: "atespace", path: "atespace" }, ...(props.fields ?? [])];
  const live = usePoll(listHref(list, query), (options) =>
    ask({ atespace: query.atespace, options: { pageSize: PAGE_ROWS, pageToken: page } }, options),
  );
  return (
    <>
      <Filters list={list} fields={fields} filter={filter} refusal={live.refusal} />
      {!blamesField(fields, live.refusal) && (
        <>
          {summary}
          <Section title="List">
            <Loaded live={live}>{(data) => <Rows {...props} {...data} />}</Loaded>
          </Section>
        </>
      )}
    </>
  );
}

function Rows<T extends Named>(props: Props<T> & Page<T>): VNode {
  const { list, noun, query, command, columns, rows, next, children } = props;
  if (rows.length === 0 && !next && !query.page) {
    if (Object.keys(query).length > 0) return <Empty>No {noun} matches these filters.</Empty>;
    return <Empty command={command}>There are no {noun}s yet. Add one with</Empty>;
  }
  const cutShort = next !== "" && rows.length < PAGE_ROWS;
  return (
    <>
      <Pager
        summary={
          countText(rows.length, noun) +
          (cutShort ? " so far; the search has not reached the end" : " on this page")
        }
        page={query.page}
        next={next}
        nextLabel={cutShort ? "Look further" : undefined}
        hrefOf={(page) => listHref(list, { ...query, page })}
      />
      {rows.length > 0 && (
        <Table
          label={titleText(list)}
          columns={columns}
          rows={rows}
          keyOf={({ metadata }) => refText(metadata)}
        >
          {children}
        </Table>
      )}
    </>
  );
}
