import type { Message } from "@bufbuild/protobuf";
import { z } from "zod";
import type { ListOptions } from "../../gen/ateapi/common_pb.js";
import { ATESPACES } from "../domain/atespaces/tables.js";
import type { Queries } from "../ledger/queries.js";
import type { Table } from "../ledger/table.js";
import type { Key } from "../model/refs.js";
import { invalid } from "../model/refusal.js";
import type { Range } from "../store/driver.js";
import { pageAmong, pageWithin } from "../store/scan.js";
import { QUOTAS } from "../domain/quotas/tables.js";

const PAGE_ITEMS_MAX = 1000;
/** Stock clients refuse a message above 4 MiB. */
const PAGE_BYTES_MAX = 3 * 1024 * 1024;

/** Table, the scope that was asked for, and the last key sent. */
const TOKEN = /^(\w+):([a-z0-9-]{0,63}):([a-z0-9-]{0,63}):([a-z0-9./-]{1,128})$/;

export const listOptions = z.object({ pageSize: z.number().min(0, "must not be negative") }).optional();

/** One page of a table, or of one scope of it. `only` names the atespaces that the caller may see, if not all. */
export async function listPage<Row extends Message>(
  queries: Queries,
  table: Table<Row>,
  scope: string,
  options: ListOptions | undefined,
  only?: readonly string[],
): Promise<{ records: Row[]; nextPageToken: string }> {
  const range = rangeOf(table, scope, options);
  // An atespace and its quota have its name, and every other row has it as its scope.
  const { records, last } = await queries.list(table, (reader, name) =>
    only && (name === ATESPACES.name || name === QUOTAS.name)
      ? pageAmong(reader, name, range, only)
      : pageWithin(reader, name, range, only),
  );
  return { records, nextPageToken: tokenAfter(table, scope, last) };
}

/** The rows that a request asks for. */
export function rangeOf(table: Table, scope: string, options: ListOptions | undefined): Range {
  return {
    scope: scope || undefined,
    after: options?.pageToken ? readToken(options.pageToken, table, scope) : undefined,
    rowsMax: Math.min(options?.pageSize || PAGE_ITEMS_MAX, PAGE_ITEMS_MAX),
    bytesMax: PAGE_BYTES_MAX,
  };
}

export function tokenAfter(table: Table, scope: string, last: Key | undefined): string {
  return last ? Buffer.from([table.name, scope, last.scope, last.name].join(":")).toString("base64url") : "";
}

function readToken(token: string, table: Table, asked: string): Key {
  const [, tokenTable, tokenAsked, scope = "", name = ""] =
    TOKEN.exec(Buffer.from(token, "base64url").toString()) ?? [];
  if (tokenTable !== table.name || tokenAsked !== asked) {
    throw invalid([
      { field: "options.page_token", description: "must be the next_page_token of this same list" },
    ]);
  }
  return { scope, name };
}
