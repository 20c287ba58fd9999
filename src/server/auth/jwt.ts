import { decodeJwt, errors, type JWTPayload, jwtVerify } from "jose";
import { z } from "zod";
import type { NodeIdentity } from "../../api/caller.js";
import { Refusal } from "../../model/refusal.js";
import { type Identity, unauthenticated } from "./identity.js";
import { type KeySource, KeysUnavailable } from "./key-source.js";
import type { Issuer } from "./policy.js";

/** A token that was made a moment ago, by a host whose clock is ahead, is still good. */
const CLOCK_TOLERANCE_SECONDS = 30;

export type TrustedIssuer = Issuer & KeySource;

/** Kubernetes names the node from version 1.30. Without it, the pod's uid alone picks the worker. */
const podBound = z.object({
  pod: z.object({ uid: z.string().min(1) }),
  node: z.object({ name: z.string().min(1) }).optional(),
});

/** A token that has expired while its issuer is down could not be renewed, so it is refused as ISSUER_UNAVAILABLE. */
export async function jwtIdentity(token: string, issuers: readonly TrustedIssuer[]): Promise<Identity> {
  const claimed = claimedIssuer(token);
  const trusted = issuers.find(({ issuer }) => issuer === claimed);
  if (!trusted) throw unauthenticated("the token's issuer is not one that the policy names");
  const { issuer, audience, algorithms } = trusted;
  try {
    const options = {
      issuer,
      audience,
      algorithms,
      requiredClaims: ["exp", "sub"],
      clockTolerance: CLOCK_TOLERANCE_SECONDS,
    };
    const { payload } = await jwtVerify(token, trusted.keys, options).catch(async (error: unknown) => {
      if (error instanceof errors.JWTExpired) await trusted.requireIssuerUp?.();
      throw error;
    });
    const expiresAtMs = (payload.exp ?? 0) * 1000;
    if (expiresAtMs <= Date.now()) await trusted.requireIssuerUp?.();
    // jose checks that the claim is there, but not its type.
    if (typeof payload.sub !== "string" || payload.sub === "")
      throw new errors.JWTInvalid('"sub" claim must be text');
    return {
      subject: `jwt:${trusted.name}:${payload.sub}`,
      node: nodeOf(payload),
      expiresAtMs,
    };
  } catch (error) {
    if (error instanceof KeysUnavailable) throw Object.assign(issuerUnavailable(), { cause: error.message });
    throw unauthenticated(
      `the token is not valid${error instanceof errors.JOSEError ? `: ${error.message.slice(0, 200)}` : ""}`,
    );
  }
}

function claimedIssuer(token: string): string | undefined {
  try {
    return decodeJwt(token).iss;
  } catch {
    throw unauthenticated("the token is not one that the policy knows");
  }
}

function nodeOf(payload: JWTPayload): NodeIdentity | undefined {
  const { data } = podBound.safeParse(payload["kubernetes.io"]);
  return data && { name: data.node?.name, podUid: data.pod.uid };
}

function issuerUnavailable(): Refusal {
  return new Refusal(
    "ISSUER_UNAVAILABLE",
    "the keys of the token's issuer cannot be fetched; retry, and see the server's log",
  );
}
