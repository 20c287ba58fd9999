// libpq's connection parameters: which ones Berth takes, and from where.

/** The variables that stand in for a parameter. pg reads those for the user, password, database and options itself. */
const VARIABLES = {
  channel_binding: "PGCHANNELBINDING",
  gssencmode: "PGGSSENCMODE",
  hostaddr: "PGHOSTADDR",
  require_auth: "PGREQUIREAUTH",
  requirepeer: "PGREQUIREPEER",
  requiressl: "PGREQUIRESSL",
  ssl_max_protocol_version: "PGSSLMAXPROTOCOLVERSION",
  ssl_min_protocol_version: "PGSSLMINPROTOCOLVERSION",
  sslcert: "PGSSLCERT",
  sslcertmode: "PGSSLCERTMODE",
  sslcrl: "PGSSLCRL",
  sslcrldir: "PGSSLCRLDIR",
  sslkey: "PGSSLKEY",
  sslmode: "PGSSLMODE",
  sslrootcert: "PGSSLROOTCERT",
  sslsni: "PGSSLSNI",
  target_session_attrs: "PGTARGETSESSIONATTRS",
};

/** The values that Berth can honour, for each parameter that has a fixed set. */
const CHOICES: Readonly<Record<string, readonly string[]>> = {
  channel_binding: ["disable", "prefer", "require"],
  gssencmode: ["disable", "prefer"],
  min_protocol_version: ["3.0"],
  replication: ["0", "false", "no", "off"],
  requiressl: ["0", "1"],
  ssl_max_protocol_version: ["TLSv1.2", "TLSv1.3"],
  ssl_min_protocol_version: ["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"],
  sslcertmode: ["allow", "disable"],
  sslmode: ["disable", "prefer", "require", "verify-ca", "verify-full"],
  sslnegotiation: ["postgres", "direct"],
  sslsni: ["1"],
  target_session_attrs: ["any", "read-write", "primary", "read-only", "standby", "prefer-standby"],
};

/** Those that Berth cannot honour and must not ignore, each with what to do instead. */
const UNSUPPORTED = {
  requirepeer: "protect the socket's directory instead",
  service: "put the service's settings in the URL",
  sslcrldir: "put the revocation lists in one file, and name it in sslcrl",
};

const OTHER_TLS_PARAMETERS = ["ssl", "sslcompression", "sslkeylogfile", "sslpassword"];

/**
 * Reads a URL's query, with the environment filling in what it leaves out. A parameter that asks for a protection
 * which Berth cannot give is refused. Others that it does not know are left to pg, which mostly ignores them.
 */
export function readParameters(query: string): URLSearchParams {
  // As in libpq, the last of two values counts, and an empty one is as good as none.
  const given = Object.entries(Object.fromEntries(new URLSearchParams(query)));
  const parameters = new URLSearchParams(given.filter(([, value]) => value !== ""));
  for (const [name, variable] of Object.entries(VARIABLES)) {
    const value = process.env[variable];
    if (value && !given.some(([each]) => each === name)) parameters.set(name, value);
  }
  for (const [name, choices] of Object.entries(CHOICES)) {
    const value = parameters.get(name);
    if (value !== null && !choices.includes(value))
      throw new Error(`${name} must be one of ${choices.join(", ")}`);
  }
  for (const [name, advice] of Object.entries(UNSUPPORTED)) {
    if (parameters.has(name)) throw new Error(`Berth does not support ${name}: ${advice}`);
  }
  const known = [...Object.keys({ ...VARIABLES, ...CHOICES }), ...OTHER_TLS_PARAMETERS];
  const misspelt = [...parameters.keys()].find((name) => /^ssl[\w-]*$/i.test(name) && !known.includes(name));
  if (misspelt) throw new Error(`${misspelt} is not one of libpq's parameters; check its spelling`);
  return parameters;
}
