import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

export interface TestDatabase {
  /** What `--db` takes. */
  readonly location: string;
  drop(): Promise<void>;
}

/** An empty database. No other test code knows which store the suite runs on. */
export async function createDatabase(): Promise<TestDatabase> {
  const directory = await mkdtemp(join(tmpdir(), "berth-test-"));
  return {
    location: join(directory, "berth.db"),
    drop: () => rm(directory, { recursive: true, force: true }),
  };
}
