import { createPrivateKey, createPublicKey, generateKeyPairSync, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import type * as X509 from "@peculiar/x509";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY_MS = 86_400_000;
/** So that a host whose clock is behind accepts a certificate that was made a moment ago. */
const BACKDATE_MS = 5 * 60_000;
/** The most that X.509 allows. Nothing reads the name: identity is in the alternative names. */
const COMMON_NAME_CHARACTERS_MAX = 64;

/** A certificate and its private key, as PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

export interface AuthorityOptions {
  /** The common name. */
  readonly name?: string;
  /** Five minutes ago by default. */
  readonly notBefore?: Date;
  /** A day from now by default. */
  readonly notAfter?: Date;
  /** The URIs among its alternative names. A client's identity is exactly one. */
  readonly uri?: string | readonly string[];
  /** A P-256 private key as PEM, to certify in place of a new one. */
  readonly key?: string;
}

export interface CertificateOptions extends AuthorityOptions {
  /** Host names and addresses. With any it is a server's certificate, and otherwise a client's. */
  readonly hosts?: readonly string[];
  readonly extensions?: readonly { readonly oid: string; readonly value: Uint8Array | string }[];
}

/** A self-signed authority, which can sign certificates but no further authority. */
export async function createAuthority(options: AuthorityOptions = {}): Promise<KeyPair> {
  const x509 = await library();
  const { key = newKey() } = options;
  return sign({ name: "Berth authority", ...options, key }, { key }, [
    new x509.BasicConstraintsExtension(true, 0, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
  ]);
}

export async function issueCertificate(authority: KeyPair, options: CertificateOptions): Promise<KeyPair> {
  const x509 = await library();
  const { serverAuth, clientAuth } = x509.ExtendedKeyUsage;
  return sign({ ...options, key: options.key ?? newKey() }, authority, [
    new x509.BasicConstraintsExtension(false, undefined, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
    new x509.ExtendedKeyUsageExtension([options.hosts?.length ? serverAuth : clientAuth]),
    ...(options.extensions ?? []).map(
      ({ oid, value }) => new x509.Extension(oid, false, new Uint8Array(Buffer.from(value))),
    ),
  ]);
}

async function sign(
  { name = "Berth", notBefore, notAfter, uri = [], hosts = [], key }: CertificateOptions & { key: string },
  signer: { readonly key: string; readonly cert?: string },
  extensions: X509.Extension[],
): Promise<KeyPair> {
  const x509 = await library();
  const publicKeyOf = (pem: string): X509.PublicKey =>
    new x509.PublicKey(new Uint8Array(createPublicKey(pem).export({ type: "spki", format: "der" })));
  const subject = new x509.Name([{ CN: [name.slice(0, COMMON_NAME_CHARACTERS_MAX)] }]);
  const names: X509.JsonGeneralName[] = [
    ...[uri].flat().map((value) => ({ type: "url" as const, value })),
    ...hosts.map((value) => ({ type: isIP(value) ? ("ip" as const) : ("dns" as const), value })),
  ];
  const signingKey = createPrivateKey(signer.key).export({ type: "pkcs8", format: "der" });
  const certificate = await x509.X509CertificateGenerator.create({
    subject,
    issuer: signer.cert === undefined ? subject : new x509.X509Certificate(signer.cert).subjectName,
    notBefore: notBefore ?? new Date(Date.now() - BACKDATE_MS),
    notAfter: notAfter ?? new Date(Date.now() + DAY_MS),
    publicKey: publicKeyOf(key),
    signingKey: await webcrypto.subtle.importKey("pkcs8", signingKey, ALGORITHM, false, ["sign"]),
    signingAlgorithm: ALGORITHM,
    extensions: [
      ...extensions,
      ...(names.length > 0 ? [new x509.SubjectAlternativeNameExtension(names)] : []),
      await x509.SubjectKeyIdentifierExtension.create(publicKeyOf(key)),
      await x509.AuthorityKeyIdentifierExtension.create(publicKeyOf(signer.key)),
    ],
  });
  return { cert: `${certificate.toString("pem").trimEnd()}\n`, key };
}

function newKey(): string {
  return generateKeyPairSync("ec", {
    namedCurve: ALGORITHM.namedCurve,
    publicKeyEncoding: { type: "spki", format: "pem" },
    privateKeyEncoding: { type: "pkcs8", format: "pem" },
  }).privateKey;
}

/** Heavy, and its polyfill changes a global, so it is loaded only when a certificate is made. */
async function library(): Promise<typeof X509> {
  await import("reflect-metadata");
  return import("@peculiar/x509");
}
