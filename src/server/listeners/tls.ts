import { constants, createPrivateKey, X509Certificate } from "node:crypto";
import { createSecureContext, type SecureContextOptions, type Server, type TlsOptions } from "node:tls";
import { messageOf } from "../../model/text.js";
import type { ReadFile, Reloading } from "../reloading.js";

const SERVER_AUTH = "1.3.6.1.5.5.7.3.1";
const CLIENT_AUTH = "1.3.6.1.5.5.7.3.2";
/** OpenSSL's trust settings, in DER: a sequence that holds the list of trusted uses, which is CLIENT_AUTH alone. */
const TRUSTED_FOR_CLIENTS = Buffer.from("300c300a06082b06010505070302", "hex");

export interface TlsFiles {
  readonly tlsCert: string;
  readonly tlsKey: string;
  readonly clientCa?: string;
}

/** OpenSSL skips what it cannot read in a list of certificates, so each is checked here, by file and line. */
export function loadTls({ tlsCert, tlsKey, clientCa }: TlsFiles, read: ReadFile): SecureContextOptions {
  const [cert, key, ca] = [read(tlsCert), read(tlsKey), clientCa === undefined ? undefined : read(clientCa)];
  const [leaf] = certificatesIn(tlsCert, cert);
  const [privateKey] = parseBlocks(tlsKey, key, "PRIVATE KEY", createPrivateKey);
  if (!leaf.checkPrivateKey(privateKey))
    throw new Error(`${tlsKey}:1: this is not the key of the certificate in ${tlsCert}`);
  if (Date.parse(leaf.validTo) < Date.now())
    throw new Error(`${tlsCert}:1: this certificate expired on ${leaf.validTo}`);
  if (!allows(leaf, SERVER_AUTH)) {
    throw new Error(
      `${tlsCert}:1: this certificate is not for a server; make one with berth pki issue server`,
    );
  }
  const authorities = clientCa === undefined ? [] : certificatesIn(clientCa, ca ?? "");
  const intermediates = authorities.filter(
    (each) => each.issuer !== each.subject && allows(each, CLIENT_AUTH),
  );
  const options = {
    cert,
    key,
    // An empty list, since none would mean trusting every public authority's clients.
    ca: ca === undefined ? [] : intermediates.map(asTrustAnchor).join("") + ca,
    // Session tickets are costly to make, and die with the process. Without them every connection is verified in full.
    secureOptions: constants.SSL_OP_NO_TICKET,
  };
  createSecureContext(options);
  return options;
}

/** Node's `keyUsage` is the extended key usage, and is absent when the certificate allows any. */
function allows({ keyUsage }: X509Certificate, usage: string): boolean {
  return (keyUsage as string[] | undefined)?.includes(usage) ?? true;
}

/**
 * OpenSSL ends a chain only at a root, or at a certificate that is marked as trusted. Node's servers do not
 * pass on `allowPartialTrustChain`, so an intermediate authority gets the mark.
 */
function asTrustAnchor({ raw }: X509Certificate): string {
  const lines = Buffer.concat([raw, TRUSTED_FOR_CLIENTS])
    .toString("base64")
    .replace(/.{1,64}/g, "$&\n");
  return `-----BEGIN TRUSTED CERTIFICATE-----\n${lines}-----END TRUSTED CERTIFICATE-----\n`;
}

export function certificatesIn(path: string, text: string): [X509Certificate, ...X509Certificate[]] {
  return parseBlocks(path, text, "CERTIFICATE", (pem) => new X509Certificate(pem));
}

/**
 * Makes a server that follows the files: new connections get the new ones, and open ones carry on.
 * A client certificate is asked for but not demanded, so that tokens work on the same port.
 */
export function secureServer<S extends Server>(
  tls: Reloading<SecureContextOptions>,
  handshakeMs: number,
  make: (options: TlsOptions) => S,
): S {
  const requestCert = typeof tls.value.ca === "string";
  const server = make({
    ...tls.value,
    requestCert,
    rejectUnauthorized: false,
    noDelay: true,
    handshakeTimeout: handshakeMs,
  });
  tls.onChange((options) => server.setSecureContext(options));
  // A bad signature on a certificate leaves an error in OpenSSL's queue, which Node would take for a failed
  // read, and hang up before the caller is told why. Reading the certificate empties the queue.
  server.prependListener("secureConnection", (socket) => {
    if (!socket.authorized) socket.getPeerX509Certificate();
  });
  // Node reports a handshake that has timed out, and leaves its socket open.
  return server.on("tlsClientError", (_, socket) => socket.destroy());
}

function parseBlocks<T>(path: string, text: string, label: string, parse: (pem: string) => T): [T, ...T[]] {
  const blocks = text.matchAll(
    new RegExp(`-----BEGIN [A-Z ]*${label}-----[^]*?(?:-----END [A-Z ]+-----|$)`, "g"),
  );
  const [first, ...rest] = Array.from(blocks, ({ 0: pem, index }) => {
    try {
      return parse(pem);
    } catch (error) {
      const line = text.slice(0, index).split("\n").length;
      throw new Error(
        `${path}:${line}: this ${label.toLowerCase()} is damaged or encrypted (${messageOf(error)})`,
      );
    }
  });
  if (first === undefined) throw new Error(`${path}:1: holds no ${label.toLowerCase()} in PEM form`);
  return [first, ...rest];
}
