import { createHmac, timingSafeEqual } from "node:crypto";

/** One port, every port and the output, or the output alone. */
export type GrantScope = number | "all" | "output";

/** Lets its holder into one run of one actor. The server signs it, and that run's agent checks it. */
export interface Grant {
  readonly sandboxId: string;
  readonly scope: GrantScope;
  /** By the time of day, so the clocks of the server and the worker must roughly agree. */
  readonly expiresAtMs: number;
}

/** Each worker has a key of its own, so one agent cannot sign a grant for another's sandboxes. */
export function grantKeyOf(secret: string, workerUid: string): Uint8Array {
  return createHmac("sha256", secret).update(workerUid).digest();
}

/**
 * The seed of the egress authority, which is the same for every worker. Its holder can forge certificates only for
 * sandboxes whose traffic it carries anyway.
 */
export function authoritySeedOf(secret: string): Uint8Array {
  return createHmac("sha256", secret).update("egress authority").digest();
}

export function signGrant(key: Uint8Array, { sandboxId, scope, expiresAtMs }: Grant): string {
  const claims = `${sandboxId}~${scope}~${expiresAtMs}`;
  return `${claims}~${signatureOf(key, claims)}`;
}

/** Undefined unless the text was signed with this key. It may have expired. */
export function readGrant(key: Uint8Array, text: string): Grant | undefined {
  const [, claims = "", sandboxId = "", scope = "", expiry, signature] =
    /^(([\w.-]{1,64})~(all|output|\d{1,5})~(\d{1,15}))~([\w-]{43})$/.exec(text) ?? [];
  if (!signature || !timingSafeEqual(Buffer.from(signature), Buffer.from(signatureOf(key, claims))))
    return undefined;
  return {
    sandboxId,
    scope: scope === "all" || scope === "output" ? scope : Number(scope),
    expiresAtMs: Number(expiry),
  };
}

function signatureOf(key: Uint8Array, claims: string): string {
  return createHmac("sha256", key).update(claims).digest("base64url");
}
