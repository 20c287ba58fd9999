import { readFileSync } from "node:fs";
import type { ConnectionOptions, SecureVersion } from "node:tls";
import type pg from "pg";

/** Restates, in the parameters that pg understands, what libpq's other ways to ask for TLS mean. */
export function normalizeTlsParameters(parameters: URLSearchParams): void {
  if (parameters.get("sslrootcert") === "system") {
    if ((parameters.get("sslmode") ?? "verify-full") !== "verify-full")
      throw new Error("sslrootcert=system needs sslmode=verify-full");
    parameters.set("sslmode", "verify-full");
    parameters.delete("sslrootcert");
  }
  if (!parameters.has("sslmode")) {
    if (parameters.get("requiressl") === "1") parameters.set("sslmode", "require");
    else if (!["true", "1", "false", "0"].includes(parameters.get("ssl") ?? "0"))
      throw new Error("ssl must be true or false; use sslmode for the other choices");
  }
  parameters.set("uselibpqcompat", "true");
}

/** Adds the settings that pg ignores to those that it has read. */
export function tlsOptionsOf(
  parameters: URLSearchParams,
  { ssl }: pg.ClientConfig,
): ConnectionOptions | false {
  const options: ConnectionOptions | false = ssl === true ? {} : ssl ? { ...ssl } : false;
  const crl = parameters.get("sslcrl");
  if (crl && parameters.get("sslmode") !== "disable" && (!options || options.rejectUnauthorized === false))
    throw new Error("sslcrl has no effect unless the certificate is checked: set sslmode=verify-full");
  if (!options) return false;
  if (crl) options.crl = revocationLists(crl);
  if (parameters.get("sslcertmode") === "disable") options.cert = options.key = undefined;
  options.passphrase = parameters.get("sslpassword") ?? undefined;
  // Node's own minimum is TLSv1.2, which meets any lower one.
  if (parameters.get("ssl_min_protocol_version") === "TLSv1.3") options.minVersion = "TLSv1.3";
  const maxVersion = parameters.get("ssl_max_protocol_version");
  if (maxVersion) options.maxVersion = maxVersion as SecureVersion;
  return options;
}

/** One for each list in the file, since Node reads only the first of a text. */
function revocationLists(path: string): string[] {
  const lists = readFileSync(path, "utf8").match(/-----BEGIN X509 CRL-----[^-]*-----END X509 CRL-----/g);
  if (!lists) throw new Error("the file in sslcrl holds no revocation list in PEM");
  return lists;
}
