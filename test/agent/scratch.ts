import { mkdtempSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { removeTree } from "../../src/agent/host/files.js";

/** An empty directory, which is removed when the test ends. Its path has no link in it. */
export function scratch() {
  const directory = realpathSync(mkdtempSync(join(tmpdir(), "berth-scratch-")));
  onTestFinished(() => removeTree(directory));
  return directory;
}
