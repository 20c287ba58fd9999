import { chmod, lstat, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { rootCertificates } from "node:tls";
import { SandboxPaths } from "./sandbox-paths.js";

export const RESOLVER_PATH = "/etc/resolv.conf";
/** Also what a program assumes if its image has no such file. */
export const RESOLVER_SETTINGS = "nameserver 127.0.0.1\n";
/** A bundle of every public authority has about 200 KiB. */
const FILE_BYTES_MAX = 4 * 2 ** 20;
/** Where Debian and Alpine, Red Hat, SUSE and LibreSSL keep theirs. */
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];
/** Files in /.berth, and the variables that name them. Node adds its file to what it trusts, and the rest trust theirs alone. */
const TRUST_FILES = [
  { name: "authority.pem", variables: ["NODE_EXTRA_CA_CERTS"], alone: false },
  {
    name: "ca-certificates.pem",
    variables: ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE"],
    alone: true,
  },
];

export const TRUST_ENVIRONMENT = TRUST_FILES.flatMap(({ name, variables }) =>
  variables.map((variable) => `${variable}=/.berth/${name}`),
);

/** Writes the files that make programs trust the egress authority, besides all that the image had them trust. */
export async function writeTrustFiles(
  berth: string,
  authority: string,
  image: { root: string; env: readonly string[] },
): Promise<void> {
  const read = async (paths: string[]): Promise<string[]> =>
    (await Promise.all(paths.map((path) => readInside(image.root, path)))).flatMap((text) => text || []);
  const [system = rootCertificates.join("\n")] = await read(SYSTEM_BUNDLES);
  for (const { name, variables, alone } of TRUST_FILES) {
    const named = image.env
      .filter((entry) => variables.some((variable) => entry.startsWith(`${variable}=`)))
      .map((entry) => entry.slice(entry.indexOf("=") + 1));
    const parts = new Set([authority, ...(alone ? [system] : []), ...(await read(named))]);
    await writeForAll(join(berth, name), `${[...parts].join("\n")}\n`);
  }
}

/**
 * Writes the file that is mounted as the sandbox's resolv.conf, and says whether there is one. A sandbox that has no
 * network yet gets a copy of its image's, which can be rewritten under it.
 */
export async function writeResolverFile(
  file: string,
  { root, networked }: { root: string; networked: boolean },
): Promise<boolean> {
  const settings = networked ? RESOLVER_SETTINGS : await readInside(root, RESOLVER_PATH);
  if (settings !== undefined) await writeForAll(file, settings);
  return settings !== undefined;
}

/** A file of a root that does not run yet. Undefined unless it is a plain file of a sensible size. */
async function readInside(root: string, path: string): Promise<string | undefined> {
  const paths = new SandboxPaths(root);
  try {
    const file = paths.onHost(await paths.resolve(path));
    const stats = await lstat(file);
    return stats.isFile() && stats.size <= FILE_BYTES_MAX ? await readFile(file, "latin1") : undefined;
  } catch {
    return undefined;
  }
}

async function writeForAll(file: string, text: string): Promise<void> {
  await writeFile(file, text, "latin1");
  await chmod(file, 0o644);
}
