import type { FleetTable, Records } from "../domain/tables.js";
import type { Key } from "../model/refs.js";

type Scopes<T extends FleetTable> = Map<string, Map<string, Records[T]>>;

/** The records of every table but the actors. */
export class FleetRecords {
  readonly #tables: { [T in FleetTable]: Scopes<T> } = {
    atespaces: new Map(),
    templates: new Map(),
    workers: new Map(),
    assignments: new Map(),
    usage: new Map(),
    operations: new Map(),
    timers: new Map(),
    holdings: new Map(),
    crashes: new Map(),
    leftovers: new Map(),
    waiters: new Map(),
    pools: new Map(),
    members: new Map(),
    questions: new Map(),
    ended_runs: new Map(),
  };

  get<T extends FleetTable>(table: T, key: Key): Records[T] | undefined {
    return this.#tables[table].get(key.scope)?.get(key.name);
  }

  inScope<T extends FleetTable>(table: T, scope: string): Records[T][] {
    return [...this.each(table, scope)];
  }

  /** Without a copy, for a reader that stops early and writes nothing meanwhile. */
  each<T extends FleetTable>(table: T, scope: string): Iterable<Records[T]> {
    return this.#tables[table].get(scope)?.values() ?? [];
  }

  names(table: FleetTable, scope: string): Iterable<string> {
    return this.#tables[table].get(scope)?.keys() ?? [];
  }

  all<T extends FleetTable>(table: T): Records[T][] {
    return [...this.#tables[table].values()].flatMap((names) => [...names.values()]);
  }

  count(table: FleetTable, scope?: string): number {
    if (scope !== undefined) return this.#tables[table].get(scope)?.size ?? 0;
    return [...this.#tables[table].values()].reduce((sum, names) => sum + names.size, 0);
  }

  /** Given undefined, removes the record. */
  set<T extends FleetTable>(table: T, key: Key, record: Records[T] | undefined): void {
    const scopes: Scopes<T> = this.#tables[table];
    const names = scopes.get(key.scope) ?? new Map<string, Records[T]>();
    if (record) names.set(key.name, record);
    else names.delete(key.name);
    if (names.size > 0) scopes.set(key.scope, names);
    else scopes.delete(key.scope);
  }
}
