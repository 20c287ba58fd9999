import { mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createSecureContext, type SecureContext } from "node:tls";
import { createAuthority, issueCertificate } from "../src/pki/certificates.js";
import { indexes } from "./churn.js";
import { ATESPACE } from "./names.js";
import { nodeName } from "./seed.js";
import type { Security } from "./servers.js";

const ADMIN = "spiffe://berth/user/admin";
export const EDITOR = "spiffe://berth/user/editor";
const NODES = "spiffe://berth/node/";
const POLICY = `
bindings:
  - { role: admin, subjects: ["${ADMIN}"] }
  - { role: editor, subjects: ["${EDITOR}"], atespaces: [${ATESPACE}] }
  - { role: agent, subjects: ["${NODES}*"] }
# Calls are still counted, but a fast machine is not refused.
limits: { calls_per_second: 1000000 }
`;

/** Certifies the nodes of this many agents, and gives each agent's credentials by its index. */
export async function certifyAgents(
  count: number,
  credentialsOf: (uri: string) => Promise<SecureContext>,
): Promise<(index: number) => SecureContext | undefined> {
  const nodes = new Map<string, SecureContext>();
  for (const node of new Set(indexes(count).map(nodeName)))
    nodes.set(node, await credentialsOf(NODES + node));
  return (index) => nodes.get(nodeName(index));
}

/** A new authority: what puts a server under it and the policy, and what certifies a caller. */
export async function makeSecurity(): Promise<{
  security: Security;
  credentialsOf: (uri: string) => Promise<SecureContext>;
}> {
  const authority = await createAuthority();
  const { cert, key } = await issueCertificate(authority, { hosts: ["127.0.0.1"] });
  const directory = mkdtempSync(join(tmpdir(), "pki-"));
  const files = { "tls-cert": cert, "tls-key": key, "client-ca": authority.cert, policy: POLICY };
  const flags = Object.entries(files).flatMap(([flag, text]) => {
    writeFileSync(join(directory, flag), text, { mode: 0o600 });
    return [`--${flag}`, join(directory, flag)];
  });
  const credentialsOf = async (uri: string): Promise<SecureContext> =>
    createSecureContext({ ca: authority.cert, ...(await issueCertificate(authority, { uri })) });
  return { security: { flags, credentials: await credentialsOf(ADMIN) }, credentialsOf };
}
