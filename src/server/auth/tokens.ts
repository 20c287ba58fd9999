import { createHash, randomBytes } from "node:crypto";
import { readFile } from "node:fs/promises";
import { isSeq, parseDocument, stringify } from "yaml";
import type { Role } from "../../api/caller.js";
import { decodeText } from "../../model/text.js";
import { bindingsOf, parsePolicy } from "./policy.js";
import { replaceFile } from "../../pki/files.js";

/** A token of this length cannot be guessed, so the policy can store a fast hash of it. */
const TOKEN_BYTES = 32;

export interface Grant {
  readonly name: string;
  readonly expires?: Date;
  readonly role?: Role;
  readonly atespaces?: readonly string[];
}

/** The prefix lets secret scanners recognize a leaked token. */
export function newToken(): string {
  return `berth_${randomBytes(TOKEN_BYTES).toString("base64url")}`;
}

/** Some versions of E2B's SDK refuse a key of any other form. */
export function newE2bKey(): string {
  return `e2b_${randomBytes(TOKEN_BYTES).toString("hex")}`;
}

/** What a policy needs in order to accept the token, as YAML. */
export function policyLines(token: string, grant: Grant): string[] {
  const lists = entriesOf(token, grant).map(([list, entry]) => [list, [entry]]);
  return stringify(Object.fromEntries(lists)).trimEnd().split("\n");
}

/**
 * Adds a token to a policy file, keeping its comments. Returns whether the name was in use, and the token's roles.
 * Roles are bound to names. So this refuses a name that has other roles, which the new token would get too.
 */
export async function addToPolicy(
  path: string,
  token: string,
  grant: Grant,
): Promise<{ nameTaken: boolean; roles: string[] }> {
  let nameTaken = false;
  let roles: string[] = [];
  await replaceFile(path, async () => {
    const bytes = await readFile(path);
    const source = decodeText(bytes);
    const before = parsePolicy(path, source);
    nameTaken = before.tokens.some(({ name }) => name === grant.name);
    const asked = rolesIn(grant);
    const others = bindingsOf(before, `token:${grant.name}`)
      .flatMap(rolesIn)
      .filter((role) => !asked.includes(role));
    if (grant.role && others.length > 0) {
      throw new Error(
        `${path} already binds token:${grant.name} as ${others.join(", ")}; choose another name, remove that binding, or leave out --role to take it`,
      );
    }
    roles = [...asked, ...others];
    const document = parseDocument(source, { schema: "failsafe" });
    for (const [list, entry] of entriesOf(token, grant)) {
      if (isSeq(document.get(list))) document.addIn([list], document.createNode(entry));
      else document.set(list, document.createNode([entry]));
    }
    const text = document.toString({ lineWidth: 0, flowCollectionPadding: false });
    parsePolicy(path, text);
    return bytes.includes("\r") ? text.replaceAll("\n", "\r\n") : text;
  });
  return { nameTaken, roles };
}

function rolesIn({ role, atespaces }: Pick<Grant, "role" | "atespaces">): string[] {
  return role ? (atespaces?.map((atespace) => `${role} of ${atespace}`) ?? [role]) : [];
}

function entriesOf(
  token: string,
  { name, expires, role, atespaces }: Grant,
): [list: string, entry: object][] {
  const sha256 = createHash("sha256").update(token).digest("hex");
  const listed: [string, object] = ["tokens", { name, sha256, expires: expires?.toISOString() }];
  return role ? [listed, ["bindings", { role, subjects: [`token:${name}`], atespaces }]] : [listed];
}
