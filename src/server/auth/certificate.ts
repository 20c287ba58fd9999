import type { X509Certificate } from "node:crypto";
import { z } from "zod";
import { isDnsSubdomain } from "../../model/names.js";
import { type Identity, unauthenticated } from "./identity.js";

const NODE_URI = /^spiffe:\/\/[^/]+\/node\/([^/]+)$/;
/** Every Substrate agent has this one name, and its node in an extension. */
const SUBSTRATE_AGENT_URI = "spiffe://cluster.local/ns/ate-system/sa/atelet";
const SUBSTRATE_NODE_EXTENSION = "1.3.6.1.4.1.11129.2.12.1";

const substrateNode = z.object({ NodeName: z.string().refine(isDnsSubdomain) });

/** The identity in a client certificate whose chain TLS has verified. */
export async function certificateIdentity(certificate: X509Certificate): Promise<Identity> {
  // Node quotes a name that holds a comma or a quote, and escapes those, so that none can pass for two.
  const [uri, ...others] = (certificate.subjectAltName ?? "")
    .split(", ")
    .filter((name) => name.startsWith("URI:"));
  const subject = uri?.slice("URI:".length) ?? "";
  // A URI must not begin as a token's subject does, or a certificate could get that token's roles.
  if (others.length > 0 || !/^(?!token:|jwt:)[a-z][a-z0-9+.-]*:\/\//.test(subject)) {
    throw unauthenticated(
      "the client certificate must have exactly one URI name, such as spiffe://berth/user/NAME",
    );
  }
  const name =
    subject === SUBSTRATE_AGENT_URI
      ? nodeInExtension(await extensionOf(certificate))
      : NODE_URI.exec(subject)?.[1];
  return {
    subject,
    node: name === undefined ? undefined : { name },
    expiresAtMs: Date.parse(certificate.validTo),
  };
}

/** The value is bare JSON, not wrapped in an ASN.1 string. */
export function nodeInExtension(value: Uint8Array): string {
  try {
    return substrateNode.parse(JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(value))).NodeName;
  } catch {
    throw unauthenticated(
      `the client certificate needs extension ${SUBSTRATE_NODE_EXTENSION}, as JSON with a NodeName`,
    );
  }
}

/** Node cannot read extensions. The library that can is heavy, so only this case loads it. */
async function extensionOf(certificate: X509Certificate): Promise<Uint8Array> {
  await import("reflect-metadata");
  const x509 = await import("@peculiar/x509");
  try {
    const parsed = new x509.X509Certificate(new Uint8Array(certificate.raw));
    return new Uint8Array(parsed.getExtension(SUBSTRATE_NODE_EXTENSION)?.value ?? new ArrayBuffer(0));
  } catch {
    return new Uint8Array();
  }
}
