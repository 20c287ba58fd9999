import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { exportJWK, generateKeyPair, SignJWT } from "jose";

/** An OIDC issuer on loopback, over TLS as a Kubernetes API server's is. */
export async function startIssuer(tls: { cert: string; key: string }) {
  const server = createServer(tls, ({ url = "", headers }, response) => {
    issuer.requests.push({ url, authorization: headers.authorization });
    const document = issuer.documents[url];
    response.writeHead(document ? 200 : 503).end(JSON.stringify(document));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  let signing: { kid: string; privateKey: CryptoKey };

  const issuer = {
    url,
    requests: [] as { url: string; authorization?: string }[],
    /** By path. Any other path answers 503. */
    documents: {
      "/.well-known/openid-configuration": { issuer: url, jwks_uri: `${url}/keys` },
    } as Record<string, unknown>,
    /** Signs with a new key from now on, and publishes that one alone. */
    async rotate() {
      const { publicKey, privateKey } = await generateKeyPair("ES256");
      signing = { kid: randomUUID(), privateKey };
      issuer.documents["/keys"] = { keys: [{ ...(await exportJWK(publicKey)), kid: signing.kid }] };
    },
    /** A token that is good for an hour, unless the arguments spoil it. */
    sign(claims: Record<string, unknown>, alg = "ES256", key: CryptoKey | Uint8Array = signing.privateKey) {
      const exp = Math.floor(Date.now() / 1000) + 3600;
      return new SignJWT({ iss: url, aud: "berth", exp, jti: randomUUID(), ...claims })
        .setProtectedHeader({ alg, kid: signing.kid })
        .sign(key);
    },
    /** A service-account token that is bound to a pod. */
    podToken(uid: string, node?: string) {
      return issuer.sign({
        sub: "system:serviceaccount:berth:agent",
        aud: ["berth"],
        "kubernetes.io": { namespace: "berth", pod: { name: "agent", uid }, node: node && { name: node } },
      });
    },
    stop() {
      server.close().closeAllConnections();
    },
  };
  await issuer.rotate();
  return issuer;
}
