import pg from "pg";

/** The ways to log in that pg knows, by their names in libpq's `require_auth`. */
export const LOGIN_METHODS = ["none", "password", "md5", "scram-sha-256"] as const;
type LoginMethod = (typeof LOGIN_METHODS)[number];

/** What `require_auth` and `channel_binding=require` ask of a login. */
export interface LoginRules {
  readonly methods: readonly LoginMethod[];
  readonly channelBinding: boolean;
}

/** The SQLSTATE of a refused login. */
const INVALID_AUTHORIZATION = "28000";

/** A client that holds the server to the login rules. By itself pg logs in however the server asks. */
export class CheckedClient extends pg.Client {
  readonly #rules: LoginRules;
  #authenticated = false;

  constructor(config: pg.ClientConfig, rules: LoginRules) {
    super(config);
    this.#rules = rules;
    // These run before pg's own listeners, so a server that is refused never gets the password.
    this.connection
      .on("authenticationCleartextPassword", () => (this.#authenticated = this.#admit("password")))
      .on("authenticationMD5Password", () => (this.#authenticated = this.#admit("md5")))
      .on("authenticationSASL", ({ mechanisms }: { mechanisms: string[] }) => {
        this.#admit("scram-sha-256", mechanisms.includes("SCRAM-SHA-256-PLUS"));
      })
      // Only with this message does the server prove that it knows the password.
      .on("authenticationSASLFinal", () => (this.#authenticated = true));
  }

  /** To be called once connected. Throws if the server skipped an authentication that the rules ask for. */
  checkLogin(): void {
    const refusal = this.#authenticated ? undefined : this.#refusalOf("none", false);
    if (refusal) throw refusal;
  }

  #admit(method: LoginMethod, bound = false): boolean {
    const refusal = this.#refusalOf(method, bound);
    if (refusal) this.connection.stream.destroy(refusal);
    return !refusal;
  }

  #refusalOf(method: LoginMethod, bound: boolean): Error | undefined {
    const refusal = (message: string): Error =>
      Object.assign(new Error(message), { code: INVALID_AUTHORIZATION });
    if (this.#rules.channelBinding && !bound)
      return refusal("channel_binding=require, but the server does not log in with scram-sha-256 over TLS");
    if (!this.#rules.methods.includes(method))
      return refusal(`require_auth does not allow the server's way to log in, which is ${method}`);
    return undefined;
  }
}
