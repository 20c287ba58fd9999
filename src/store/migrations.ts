/** One step from a format version to the next. A step that has been released never changes. */
export interface Migration {
  readonly sqlite: string;
}

const FIRST_TABLES =
  "atespaces templates workers assignments usage operations timers holdings leftovers actors".split(" ");

/** Step N, counting from 1, makes format version N. */
export const MIGRATIONS: readonly Migration[] = [
  {
    sqlite: `
      CREATE TABLE head (store_id TEXT NOT NULL, revision INTEGER NOT NULL, clock BLOB NOT NULL) STRICT;
      INSERT INTO head VALUES (lower(hex(randomblob(16))), 0, x'');
      CREATE TABLE changes (revision INTEGER PRIMARY KEY, body BLOB NOT NULL) STRICT;
      ${FIRST_TABLES.map(sqliteTable).join("\n")}`,
  },
];

export function newerFormat(store: string, found: number, known: number): Error {
  return new Error(
    `${store} has format version ${found}, and this Berth reads up to ${known}; run a newer Berth. Nothing was changed`,
  );
}

function sqliteTable(name: string): string {
  return `CREATE TABLE ${name} (
    scope TEXT NOT NULL, name TEXT NOT NULL, body BLOB NOT NULL, PRIMARY KEY (scope, name)
  ) STRICT, WITHOUT ROWID;`;
}
