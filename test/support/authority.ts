import "reflect-metadata";
import { KeyObject, webcrypto } from "node:crypto";
import * as x509 from "@peculiar/x509";

export const HOUR_MS = 3_600_000;
const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };

interface Options {
  /** Hours from now. */
  from?: number;
  until?: number;
  /** The text of the extension in which Substrate names a node. */
  substrate?: string;
}

const newKeys = () => webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
const validity = ({ from = -1, until = 24 }: Options) => ({
  notBefore: new Date(Date.now() + from * HOUR_MS),
  notAfter: new Date(Date.now() + until * HOUR_MS),
});

/** A certificate authority that shares no code with `berth pki`, and signs what that would refuse to. */
export async function createAuthority(name: string, parent?: { subject: string; privateKey: CryptoKey }) {
  const keys = await newKeys();
  const root = await x509.X509CertificateGenerator.create({
    subject: `CN=${name}`,
    issuer: parent?.subject ?? `CN=${name}`,
    publicKey: keys.publicKey,
    signingKey: parent?.privateKey ?? keys.privateKey,
    signingAlgorithm: ALGORITHM,
    ...validity({}),
    extensions: [new x509.BasicConstraintsExtension(true, undefined, true)],
  });

  async function sign(names: x509.JsonGeneralName[], options: Options) {
    const { publicKey, privateKey } = await newKeys();
    const extensions: x509.Extension[] = [new x509.SubjectAlternativeNameExtension(names)];
    if (options.substrate !== undefined)
      extensions.push(new x509.Extension("1.3.6.1.4.1.11129.2.12.1", false, Buffer.from(options.substrate)));
    const certificate = await x509.X509CertificateGenerator.create({
      subject: "CN=leaf",
      issuer: root.subject,
      publicKey,
      signingKey: keys.privateKey,
      signingAlgorithm: ALGORITHM,
      ...validity(options),
      extensions,
    });
    const key = KeyObject.from(privateKey).export({ type: "pkcs8", format: "pem" }).toString();
    return { cert: `${certificate.toString()}\n`, key };
  }

  return {
    cert: `${root.toString()}\n`,
    intermediate: (child: string) =>
      createAuthority(child, { subject: root.subject, privateKey: keys.privateKey }),
    server: (...names: string[]) =>
      sign(
        [{ type: "ip", value: "127.0.0.1" }, ...names.map((value) => ({ type: "dns" as const, value }))],
        {},
      ),
    client: (uris: string | string[], options: Options = {}) =>
      sign(
        [
          { type: "dns", value: "client.test" },
          ...[uris].flat().map((value) => ({ type: "url" as const, value })),
        ],
        options,
      ),
  };
}
