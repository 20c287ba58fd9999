import pg from "pg";
import { parse, toClientConfig } from "pg-connection-string";
import { messageOf } from "../../model/text.js";

/** pg reads the other `PG*` variables itself. It ignores these, or gives them meanings that libpq does not. */
const TLS_PARAMETERS = ["sslmode", "sslrootcert", "sslcert", "sslkey"];
const SSL_MODES = ["disable", "prefer", "require", "verify-ca", "verify-full"];

export interface Target {
  readonly config: pg.ClientConfig;
  /** The database's URL without its password or parameters, for logs and errors. */
  readonly name: string;
  /** `sslmode=prefer`, which pg by itself takes for `require`. */
  readonly tlsOptional: boolean;
}

/** Reads a `postgres://` URL, with the environment filling in what it leaves out. No error repeats the URL. */
export function targetOf(url: string): Target {
  // After an unescaped / ? or # in a password, the rest of it would be read as the database's name, and logged.
  if (/^[^/]*\/\/[^/?#]*[/?#].*@/s.test(url)) {
    throw new Error(
      "--db is not a valid postgres:// URL; percent-encode any / ? # or @ in its user, password or parameters",
    );
  }
  const [base = "", query = ""] = url.split(/\?(.*)/s);
  const parameters = new URLSearchParams(query);
  for (const name of TLS_PARAMETERS) {
    const value = process.env[`PG${name.toUpperCase()}`];
    if (value && !parameters.has(name)) parameters.set(name, value);
  }
  if (!SSL_MODES.includes(parameters.get("sslmode") ?? "disable"))
    throw new Error(`sslmode must be one of ${SSL_MODES.join(", ")}`);
  parameters.set("uselibpqcompat", "true");
  try {
    const config = toClientConfig(parse(`${base}?${parameters.toString()}`));
    const { user = "", host, port, database = "" } = new pg.Client(config);
    const name = `postgres://${user && `${user}@`}${host}:${port}/${database}`;
    return { config, name, tlsOptional: parameters.get("sslmode") === "prefer" };
  } catch (error) {
    throw new Error(`--db is not a usable postgres:// URL (${messageOf(error)})`);
  }
}
