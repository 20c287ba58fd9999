import { readFile } from "node:fs/promises";
import { get as httpGet, type IncomingMessage } from "node:http";
import { get as httpsGet } from "node:https";
import {
  createLocalJWKSet,
  createRemoteJWKSet,
  customFetch,
  type JSONWebKeySet,
  type JWTVerifyGetKey,
} from "jose";
import { z } from "zod";
import { messageOf } from "../../model/text.js";
import type { ReadFile } from "../reloading.js";
import { certificatesIn } from "../listeners/tls.js";
import { isSafeUrl, type Issuer } from "./policy.js";

const FETCH_MS_MAX = 5000;
const DOCUMENT_BYTES_MAX = 1024 * 1024;
/** The least time between fetches. Without it, each token with an unknown key would cause a request to the issuer. */
const COOLDOWN_MS = 2000;

/** How long keys stay in use while they cannot be fetched again. A key that was withdrawn meanwhile works that long. */
const LAST_GOOD_MS_MAX = 6 * 3_600_000;

const keySet = z.object({ keys: z.array(z.looseObject({})) });

/** The issuer could not be asked, which says nothing about the token. */
export class KeysUnavailable extends Error {}

type Key = Awaited<ReturnType<JWTVerifyGetKey>>;

export interface KeySource {
  readonly keys: JWTVerifyGetKey;
  /** Asks the issuer, unless that was done a moment ago. Rejects with KeysUnavailable if it is down. */
  readonly requireIssuerUp?: () => Promise<void>;
}

/** An issuer's keys: from a file, from a URL, or from the URL that OIDC discovery gives. Paths are absolute. */
export function keysOf(issuer: Issuer, read: ReadFile): KeySource {
  if (issuer.jwks_file !== undefined) {
    const source = read(issuer.jwks_file);
    try {
      return { keys: createLocalJWKSet(JSON.parse(source) as JSONWebKeySet) };
    } catch {
      throw new Error(`${issuer.jwks_file}:1: is not a JSON Web Key Set`);
    }
  }
  const ca = issuer.ca_file && read(issuer.ca_file);
  if (issuer.ca_file) certificatesIn(issuer.ca_file, ca ?? "");
  return remoteKeys(issuer, ca);
}

function remoteKeys(issuer: Issuer, ca: string | undefined): KeySource {
  /** Of the latest fetch, if that failed. */
  let failure: { error: KeysUnavailable; untilMs: number } | undefined;
  let lastGood: { keys: JWTVerifyGetKey; untilMs: number } | undefined;

  async function fetchKeys(): Promise<Response> {
    if (failure && performance.now() < failure.untilMs) throw failure.error;
    try {
      const get = (url: string): Promise<unknown> => getJson(url, ca, issuer.token_file);
      const url = issuer.jwks_uri ?? (await discover(issuer.issuer, get));
      const { data } = keySet.safeParse(await get(url));
      if (!data) throw new Error(`${url} is not a JSON Web Key Set`);
      lastGood = { keys: createLocalJWKSet(data), untilMs: performance.now() + LAST_GOOD_MS_MAX };
      failure = undefined;
      return Response.json(data);
    } catch (cause) {
      const error = new KeysUnavailable(
        `cannot fetch the keys of issuer ${issuer.name}: ${messageOf(cause)}`,
      );
      failure = { error, untilMs: performance.now() + COOLDOWN_MS };
      throw error;
    }
  }
  // jose keeps the cache. The fetch is ours, since Node's own cannot be given a certificate authority.
  const remote = createRemoteJWKSet(new URL("about:blank"), {
    cooldownDuration: COOLDOWN_MS,
    [customFetch]: fetchKeys,
  });

  async function keptKey(...token: Parameters<JWTVerifyGetKey>): Promise<Key | undefined> {
    if (!failure || !lastGood || performance.now() >= lastGood.untilMs) return undefined;
    return Promise.resolve(lastGood.keys(...token)).catch(() => undefined);
  }

  return {
    async keys(...token) {
      const fetched = remote(...token).catch(async (error: unknown) => {
        const kept = await keptKey(...token);
        if (kept) return kept;
        throw error;
      });
      // An issuer that has failed may take seconds to fail again, so a caller whose key is kept does not wait.
      return Promise.race([fetched, keptKey(...token).then((kept) => kept ?? fetched)]);
    },
    async requireIssuerUp() {
      if (!remote.coolingDown) await remote.reload();
    },
  };
}

async function discover(issuer: string, get: (url: string) => Promise<unknown>): Promise<string> {
  const document = z.object({ issuer: z.literal(issuer), jwks_uri: z.string().refine(isSafeUrl) });
  const found = document.safeParse(
    await get(`${issuer.replace(/\/$/, "")}/.well-known/openid-configuration`),
  );
  if (!found.success)
    throw new Error("its discovery document must name the same issuer and an https:// jwks_uri");
  return found.data.jwks_uri;
}

async function getJson(url: string, ca: string | undefined, tokenFile: string | undefined): Promise<unknown> {
  const headers = tokenFile ? { authorization: `Bearer ${(await readFile(tokenFile, "utf8")).trim()}` } : {};
  const options = {
    ca,
    allowPartialTrustChain: ca !== undefined,
    headers,
    agent: false,
    signal: AbortSignal.timeout(FETCH_MS_MAX),
  };
  const response = await new Promise<IncomingMessage>((resolve, reject) => {
    (new URL(url).protocol === "https:" ? httpsGet : httpGet)(url, options, resolve).on("error", reject);
  });
  let body = "";
  for await (const chunk of response.setEncoding("utf8")) {
    body += chunk as string;
    if (body.length > DOCUMENT_BYTES_MAX) throw new Error(`${url} is too large`);
  }
  if (response.statusCode !== 200) throw new Error(`${url} answered ${response.statusCode ?? 0}`);
  return JSON.parse(body);
}
