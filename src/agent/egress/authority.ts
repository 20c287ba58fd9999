import { createECDH, createHash, createPrivateKey } from "node:crypto";
import { LRUCache } from "lru-cache";
import { createAuthority, issueCertificate, type KeyPair } from "../../pki/certificates.js";

/** A suspended process remembers the authority for as long as it sleeps, so that must not expire. */
const VALIDITY = { notBefore: new Date("2020-01-01"), notAfter: new Date("2120-01-01") };
/** A host's certificate lasts a day. */
const CACHE = { max: 1024, ttl: 60 * 60_000 };

/**
 * Signs the certificates with which TLS is intercepted. A client knows an authority by its name and key, and those
 * follow from the seed, so a sandbox that trusts one worker's trusts every other's.
 */
export class Authority {
  readonly #seed: Uint8Array;
  readonly #issued = new LRUCache<string, Promise<KeyPair>>(CACHE);
  #own: Promise<KeyPair> | undefined;

  constructor(seed: Uint8Array) {
    this.#seed = seed;
  }

  /** As PEM. */
  async certificate(): Promise<string> {
    return (await this.#keyPair()).cert;
  }

  issue(hostname: string): Promise<KeyPair> {
    const cached = this.#issued.get(hostname);
    if (cached) return cached;
    const issued = this.#keyPair().then((own) =>
      issueCertificate(own, { name: hostname, hosts: [hostname] }),
    );
    this.#issued.set(hostname, issued);
    return issued;
  }

  #keyPair(): Promise<KeyPair> {
    return (this.#own ??= createAuthority({ ...VALIDITY, name: "Berth egress", key: keyFrom(this.#seed) }));
  }
}

function keyFrom(seed: Uint8Array): string {
  const secret = createHash("sha256").update(seed).digest();
  // A P-256 key must be below the order of the curve, and any number of 255 bits is.
  secret.writeUInt8(secret.readUInt8(0) & 0x7f);
  const curve = createECDH("prime256v1");
  curve.setPrivateKey(secret);
  const point = curve.getPublicKey();
  const [d, x, y] = [secret, point.subarray(1, 33), point.subarray(33)].map((n) => n.toString("base64url"));
  const key = createPrivateKey({ format: "jwk", key: { kty: "EC", crv: "P-256", d, x, y } });
  return key.export({ type: "pkcs8", format: "pem" }).toString();
}
