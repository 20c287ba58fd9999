import { createPrivateKey, X509Certificate } from "node:crypto";
import { existsSync } from "node:fs";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { createAuthority, issueCertificate, type KeyPair } from "./certificates.js";
import { createFile, PUBLIC_MODE, readIfPresent, replaceFile, SECRET_MODE } from "./files.js";

// The directory of `berth pki`: an authority, a policy, and what the authority has issued.

/** In every server's certificate, so that the default --server works on the server's own host. */
const LOOPBACK_HOSTS = ["localhost", "127.0.0.1"];

export interface CertificateRequest {
  readonly kind: "server" | "node" | "user";
  readonly name: string;
  /** A server's further names. With none, a renewal keeps those that it had. */
  readonly hosts: readonly string[];
  readonly notAfter: Date;
}

export interface IssuedCertificate {
  readonly certPath: string;
  readonly keyPath: string;
  /** The URI, or a server's host names and addresses. */
  readonly names: readonly string[];
  /** No later than the authority's own end. */
  readonly notAfter: Date;
  readonly renewed: boolean;
}

/** Returns the files that it wrote. A policy that is there already is kept. */
export async function initDirectory(directory: string, domain: string, notAfter: Date): Promise<string[]> {
  const [certPath, keyPath] = pathsOf(directory, "ca");
  if (existsSync(certPath) || existsSync(keyPath))
    throw new Error(`${directory} holds an authority already, which is never overwritten; use another --dir`);
  const { cert, key } = await createAuthority({
    name: `${domain} authority`,
    uri: `spiffe://${domain}`,
    notAfter,
  });
  await mkdir(directory, { recursive: true, mode: 0o700 });
  await createFile(keyPath, key, SECRET_MODE);
  await createFile(certPath, cert, PUBLIC_MODE);
  const policyPath = join(directory, "policy.yaml");
  if (existsSync(policyPath)) return [certPath, keyPath];
  await createFile(policyPath, starterPolicy(domain), PUBLIC_MODE);
  return [certPath, keyPath, policyPath];
}

/** A renewal keeps the key, because two files cannot be replaced at once and a reader must always find a matching pair. */
export async function issueInDirectory(
  directory: string,
  request: CertificateRequest,
): Promise<IssuedCertificate> {
  const { kind, name } = request;
  const { authority, domainUri, endMs } = await readAuthority(directory);
  const [certPath, keyPath] = pathsOf(directory, `${kind}-${name}`);
  const [oldCert, oldKey] = await Promise.all([readIfPresent(certPath), readIfPresent(keyPath)]);
  if (oldKey !== undefined) parsed(keyPath, () => createPrivateKey(oldKey));
  const further =
    kind === "server" && oldCert !== undefined && request.hosts.length === 0
      ? namesOf(parsed(certPath, () => new X509Certificate(oldCert)))
      : request.hosts;
  const names =
    kind === "server"
      ? [...new Set([name, ...further, ...LOOPBACK_HOSTS])]
      : [`${domainUri}/${kind}/${name}`];
  const notAfter = new Date(Math.min(request.notAfter.getTime(), endMs));
  const { cert, key } = await issueCertificate(authority, {
    name,
    notAfter,
    key: oldKey,
    ...(kind === "server" ? { hosts: names } : { uri: names }),
  });
  if (oldKey === undefined) await createFile(keyPath, key, SECRET_MODE);
  if (oldCert === undefined) await createFile(certPath, cert, PUBLIC_MODE);
  else await replaceFile(certPath, () => Promise.resolve(cert));
  return { certPath, keyPath, names, notAfter, renewed: oldCert !== undefined };
}

async function readAuthority(
  directory: string,
): Promise<{ authority: KeyPair; domainUri: string; endMs: number }> {
  const [certPath, keyPath] = pathsOf(directory, "ca");
  const [cert, key] = await Promise.all([readIfPresent(certPath), readIfPresent(keyPath)]);
  if (cert === undefined || key === undefined)
    throw new Error(
      `${cert === undefined ? certPath : keyPath} is missing; make an authority with 'berth pki init'`,
    );
  const certificate = parsed(certPath, () => new X509Certificate(cert));
  if (!certificate.checkPrivateKey(parsed(keyPath, () => createPrivateKey(key))))
    throw new Error(`${keyPath} is not the key of the certificate in ${certPath}`);
  const domainUri = namesOf(certificate).find((name) => name.startsWith("spiffe://"));
  if (!domainUri) throw new Error(`${certPath} names no domain, so it is not from 'berth pki init'`);
  const endMs = Date.parse(certificate.validTo);
  if (endMs <= Date.now()) throw new Error(`${certPath} has expired; make a new authority in another --dir`);
  return { authority: { cert, key }, domainUri, endMs };
}

function pathsOf(directory: string, stem: string): [cert: string, key: string] {
  return [join(directory, `${stem}.crt`), join(directory, `${stem}.key`)];
}

function namesOf({ subjectAltName }: X509Certificate): string[] {
  return subjectAltName?.split(", ").map((entry) => entry.slice(entry.indexOf(":") + 1)) ?? [];
}

function parsed<T>(path: string, parse: () => T): T {
  try {
    return parse();
  } catch (cause) {
    throw new Error(`${path} is damaged or encrypted`, { cause });
  }
}

function starterPolicy(domain: string): string {
  return `# Who may do what. All else is denied. A running server follows changes to this file.
bindings:
  # The holder of 'berth pki issue user admin'.
  - role: admin
    subjects: [spiffe://${domain}/user/admin]

  # Every node, for its own workers alone. To be able to shut one out, list the nodes by name.
  - role: agent
    subjects: [spiffe://${domain}/node/*]
    # What 'berth agent --create' may add. A worker is sent tenants' actors, with their env values.
    create:
      classes: [process]
      pools: [default]
`;
}
