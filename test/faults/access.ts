import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createAuthority } from "../support/authority.js";
import { startIssuer } from "../support/issuer.js";

/** Every worker is in this pod, so that one token serves all agents and the clients may report for any worker. */
export const POD = { nodeName: "n1", workerPodUid: "5f0c1a52-7d1e-4c56-9a53-0b6f3e2d8c41" };
const CLIENT = `spiffe://berth/node/${POD.nodeName}`;
/** Longer than any run. */
const TOKEN_SECONDS = 24 * 3600;

export type Access = Awaited<ReturnType<typeof setUpAccess>>;

/** TLS and a policy for a run. Clients have a certificate, and agents a token of an issuer that can be taken down. */
export async function setUpAccess(directory: string) {
  function file(name: string, text: string) {
    writeFileSync(join(directory, name), text, { mode: 0o600 });
    return join(directory, name);
  }

  const authority = await createAuthority("faults");
  const [server, client] = [await authority.server(), await authority.client(CLIENT)];
  const issuer = await startIssuer(server);
  const ca = file("ca.crt", authority.cert);
  const policy = {
    issuers: [{ name: "cluster", issuer: issuer.url, audience: "berth", ca_file: ca }],
    bindings: [
      { role: "admin", subjects: [CLIENT] },
      { role: "agent", subjects: [CLIENT, "jwt:cluster:agent"] },
    ],
  };
  const token = await issuer.sign({
    sub: "agent",
    exp: Math.floor(Date.now() / 1000) + TOKEN_SECONDS,
    "kubernetes.io": { pod: { uid: POD.workerPodUid }, node: { name: POD.nodeName } },
  });
  return {
    authority: authority.cert,
    serverFlags: [
      `--tls-cert=${file("server.crt", server.cert)}`,
      `--tls-key=${file("server.key", server.key)}`,
      `--client-ca=${ca}`,
      `--policy=${file("policy.yaml", JSON.stringify(policy))}`,
    ],
    ofClients: { ca, cert: file("client.crt", client.cert), key: file("client.key", client.key) },
    ofAgents: { ca, token },
    /** The issuer answers every request with 503 while `meanwhile` runs. */
    async withoutIssuer(meanwhile: () => Promise<unknown>) {
      const { documents } = issuer;
      issuer.documents = {};
      await meanwhile().finally(() => (issuer.documents = documents));
    },
  };
}
