import { createHash } from "node:crypto";
import type { Socket } from "node:net";
import { dirname, resolve } from "node:path";
import { TLSSocket } from "node:tls";
import { LRUCache } from "lru-cache";
import type { Caller } from "../../api/caller.js";
import type { Peer } from "../listeners/listener.js";
import type { ReadFile } from "../reloading.js";
import { certificateIdentity } from "./certificate.js";
import { type Identity, unauthenticated } from "./identity.js";
import { jwtIdentity, type TrustedIssuer } from "./jwt.js";
import { keysOf } from "./key-source.js";
import { bindingsOf, parsePolicy, type AccessPolicy } from "./policy.js";

/** Checking a signature costs as much as a whole call, so valid tokens are cached. */
const TOKENS_CACHED_MAX = 20_000;
/** A cached token is checked again after this long, in case its issuer has withdrawn the key. */
const TOKEN_CACHED_MS = 5 * 60_000;

export type KnownCaller = Caller & Identity;

/** Turns credentials into callers, under one version of the policy. A reload makes a new one. */
export class Authenticator {
  readonly policy: AccessPolicy;
  /** `origin` holds the settings and files that an issuer's keys depend on. While it is the same, a reload keeps them. */
  readonly #issuers: (TrustedIssuer & { origin: string })[];
  readonly #byToken = new LRUCache<string, KnownCaller>({ max: TOKENS_CACHED_MAX, ttl: TOKEN_CACHED_MS });
  readonly #bySocket = new WeakMap<Socket, KnownCaller>();

  /** Keys are taken over from `previous`, so that a reload does not depend on an issuer being up. */
  constructor(path: string, read: ReadFile, previous?: Authenticator) {
    const known = previous ? previous.#issuers : [];
    this.policy = parsePolicy(path, read(path));
    const beside = (file: string | undefined): string | undefined => file && resolve(dirname(path), file);
    this.#issuers = this.policy.issuers.map((each) => {
      const issuer = {
        ...each,
        jwks_file: beside(each.jwks_file),
        ca_file: beside(each.ca_file),
        token_file: beside(each.token_file),
      };
      const origin = JSON.stringify([
        issuer,
        [issuer.jwks_file, issuer.ca_file].map((file) => file && read(file)),
      ]);
      return known.find((old) => old.origin === origin) ?? { ...issuer, origin, ...keysOf(issuer, read) };
    });
  }

  /** A token, if there is one, comes before the connection's certificate. */
  async authenticate({ authorization, socket }: Peer): Promise<KnownCaller> {
    const caller = await (authorization === undefined
      ? this.#ofSocket(socket)
      : this.#ofHeader(authorization));
    if (caller.expiresAtMs <= Date.now()) throw expired(caller);
    return caller;
  }

  async #ofSocket(socket: Socket | undefined): Promise<KnownCaller> {
    const known = socket && this.#bySocket.get(socket);
    if (known) return known;
    const certificate = socket instanceof TLSSocket ? socket.getPeerX509Certificate() : undefined;
    if (!certificate || !(socket instanceof TLSSocket)) {
      throw unauthenticated("the call has no credentials; send a client certificate or a bearer token");
    }
    if (!socket.authorized) {
      throw unauthenticated(
        `the client certificate is not valid here (${String(socket.authorizationError)}); use a current one from the server's --client-ca`,
      );
    }
    const caller = this.#withRoles(await certificateIdentity(certificate));
    this.#bySocket.set(socket, caller);
    return caller;
  }

  async #ofHeader(header: string): Promise<KnownCaller> {
    const token = /^Bearer +(\S+)$/i.exec(header)?.[1];
    if (!token) throw unauthenticated("the authorization header must be Bearer and a token");
    // Only hashes are compared, so the time that a comparison takes says nothing about a token.
    const hash = createHash("sha256").update(token).digest("hex");
    const known = this.#byToken.get(hash);
    if (known && known.expiresAtMs > Date.now()) return known;

    const listed = this.policy.tokens.find(({ sha256 }) => sha256 === hash);
    const expiresAtMs = listed?.expires ? Date.parse(listed.expires) : Infinity;
    const caller = this.#withRoles(
      listed ? { subject: `token:${listed.name}`, expiresAtMs } : await jwtIdentity(token, this.#issuers),
    );
    this.#byToken.set(hash, caller);
    return caller;
  }

  #withRoles(identity: Identity): KnownCaller {
    const bindings = bindingsOf(this.policy, identity.subject);
    return {
      ...identity,
      node: identity.node,
      roles: new Set(
        bindings.flatMap(
          ({ role, atespaces }) => atespaces?.map((atespace) => `${role} ${atespace}`) ?? role,
        ),
      ),
      createGrants: bindings.flatMap(({ create }) => create ?? []),
    };
  }
}

export function expired({ subject }: Identity): Error {
  return unauthenticated(`the credential of ${subject} has expired; get a new one`);
}
