import { randomBytes } from "node:crypto";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";

export const newKey = () => randomBytes(32).toString("base64");

/** A file for `--secret-key`, which is removed when the test ends. */
export function keyFile(text = newKey()) {
  const directory = mkdtempSync(join(tmpdir(), "berth-key-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  writeFileSync(join(directory, "key"), text);
  return join(directory, "key");
}
