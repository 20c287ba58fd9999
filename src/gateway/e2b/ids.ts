import { randomBytes } from "node:crypto";
import { DNS_LABEL } from "../../model/names.js";
import type { Ref } from "../../model/refs.js";

/** Marks the actors that are E2B's sandboxes. Its value is when the SDK made one, in milliseconds since 1970. */
export const STARTED_LABEL = "e2b/started";

export const ID_SEPARATOR = "--";

/** `ACTOR--ATESPACE`. A request to a sandbox carries no key from which to tell its atespace. */
export function sandboxIdOf({ name, atespace }: Ref): string {
  return name + ID_SEPARATOR + atespace;
}

export function parseSandboxId(id: string): Ref | undefined {
  const [, name = "", atespace = ""] = /^(.{1,63})--(.{1,63})$/.exec(id) ?? [];
  return DNS_LABEL.test(name) && DNS_LABEL.test(atespace) ? { atespace, name } : undefined;
}

/** The name cannot be guessed, since a sandbox's ports are public by default. */
export function newName(prefix: string): string {
  return `${prefix}-${randomBytes(8).toString("hex")}`;
}
