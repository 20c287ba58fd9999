import { isIP } from "node:net";
import pg from "pg";
import { parse, toClientConfig } from "pg-connection-string";
import { messageOf } from "../../model/text.js";
import { LOGIN_METHODS, type LoginRules } from "./login.js";
import { readParameters } from "./parameters.js";
import { normalizeTlsParameters, tlsOptionsOf } from "./tls.js";

export interface Server {
  /** `HOST:PORT` */
  readonly name: string;
  readonly config: pg.ClientConfig;
  /** `hostaddr`, which is dialled in place of the host's name. */
  readonly address: string | undefined;
}

export interface Target {
  /** In the order in which to try them. */
  readonly servers: readonly Server[];
  /** The database's URL without its password or parameters, for logs and errors. */
  readonly name: string;
  /** `sslmode=prefer`, which pg by itself takes for `require`. */
  readonly tlsOptional: boolean;
  readonly login: LoginRules;
  /** Why a server in this state will not do, if it will not. */
  faultOf(state: { readonly standby: boolean; readonly readOnly: boolean }): string | undefined;
}

/**
 * Reads a `postgres://` URL, with the environment filling in what it leaves out. No error repeats the URL.
 * Only a caller that never writes may be given a standby.
 */
export function targetOf(url: string, { writes }: { writes: boolean }): Target {
  // After an unescaped / ? or # in a password, the rest of it would be read as the database's name, and logged.
  if (/^[^/]*\/\/[^/?#]*[/?#].*@/s.test(url)) {
    throw new Error(
      "--db is not a valid postgres:// URL; percent-encode any / ? # or @ in its user, password or parameters",
    );
  }
  const [, start = "", authority = "", path = "", query = ""] =
    /^([^/]*\/\/(?:[^/?]*@)?)([^/?]*)([^?]*)\??(.*)$/s.exec(url) ?? [];
  try {
    const parameters = readParameters(query);
    normalizeTlsParameters(parameters);
    const places = placesOf(authority, parameters);
    for (const name of ["host", "port", "replication"]) parameters.delete(name);
    const parsed = toClientConfig(parse(`${start}host${path}?${parameters.toString()}`));
    const enableChannelBinding = (parameters.get("channel_binding") ?? "disable") !== "disable";
    const servers = places.map(({ address, ...place }) => {
      const config = { ...parsed, ...place, ssl: tlsOptionsOf(parameters, parsed), enableChannelBinding };
      const { host, port } = new pg.Client({ ...config, ssl: Boolean(config.ssl) });
      return { name: `${host}:${port}`, config, address };
    });
    const { user = "", database = "" } = new pg.Client(parsed);
    if ((parameters.get("dbname") ?? database) !== database)
      throw new Error("Berth does not support dbname: name the database in the URL's path");
    return {
      servers,
      name: `postgres://${user && `${user}@`}${servers.map(({ name }) => name).join(",")}/${database}`,
      tlsOptional: parameters.get("sslmode") === "prefer",
      login: loginRulesOf(parameters),
      faultOf: serverRuleOf(parameters.get("target_session_attrs") ?? "any", writes, servers.length),
    };
  } catch (error) {
    throw new Error(`--db is not a usable postgres:// URL (${messageOf(error)})`);
  }
}

/** Pairs the lists of hosts, ports and addresses. pg has a default for whatever is undefined. */
function placesOf(
  authority: string,
  parameters: URLSearchParams,
): { host?: string; port?: number; address?: string }[] {
  const listed = authority.split(",").map((each) => parse(`postgres://${each}/`));
  function listOf(name: "host" | "port", variable: string): string[] {
    const values = listed.map((each) => each[name] ?? "");
    const text = parameters.get(name) ?? (values.some(Boolean) ? values.join(",") : process.env[variable]);
    return text ? text.split(",") : [];
  }
  const addresses = parameters.get("hostaddr")?.split(",") ?? [];
  const [hosts, ports] = [listOf("host", "PGHOST"), listOf("port", "PGPORT")];
  const count = hosts.length || addresses.length || 1;
  if (addresses.length > 0 && (addresses.length !== count || !addresses.every((each) => !each || isIP(each))))
    throw new Error("hostaddr must hold one IP address for each host");
  if ((ports.length > 1 && ports.length !== count) || !ports.every((each) => /^\d*$/.test(each)))
    throw new Error("port must hold one number, or one for each host");
  return Array.from({ length: count }, (_, index) => ({
    host: hosts[index] || addresses[index],
    port: Number(ports[index] ?? ports[0]) || (ports.length > 1 ? pg.defaults.port : undefined),
    address: addresses[index],
  }));
}

function loginRulesOf(parameters: URLSearchParams): LoginRules {
  const listed = parameters.get("require_auth")?.split(",") ?? [];
  const negated = listed.every((each) => each.startsWith("!"));
  const names = listed.map((each) => (negated ? each.slice(1) : each));
  const known = [...LOGIN_METHODS, "gss", "sspi", "oauth"];
  if (!names.every((name) => known.includes(name)))
    throw new Error(`require_auth must list some of ${known.join(", ")}, with a ! before all or before none`);
  return {
    methods: LOGIN_METHODS.filter((method) => names.includes(method) !== negated),
    channelBinding: parameters.get("channel_binding") === "require",
  };
}

/** A caller that writes needs a server that takes writes, whatever else `target_session_attrs` would allow. */
function serverRuleOf(wanted: string, writes: boolean, servers: number): Target["faultOf"] {
  if (writes && (wanted === "read-only" || wanted === "standby"))
    throw new Error(`target_session_attrs=${wanted} suits only a backup, since this command writes`);
  if (!writes && wanted === "prefer-standby" && servers > 1)
    throw new Error("Berth does not support target_session_attrs=prefer-standby: use standby or any");
  return ({ standby, readOnly }) => {
    const mustWrite = writes || wanted === "read-write";
    if (standby && (mustWrite || wanted === "primary")) return "the server is a standby";
    if (readOnly && mustWrite) return "the server is read-only";
    if ((wanted === "standby" && !standby) || (wanted === "read-only" && !readOnly))
      return `the server does not meet target_session_attrs=${wanted}`;
    return undefined;
  };
}
