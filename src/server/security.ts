import type { SecureContextOptions } from "node:tls";
import type { Logger } from "pino";
import { isLoopback, parseAddress } from "../network/address.js";
import { Guard } from "./auth/guard.js";
import type { ServerConfig } from "./config.js";
import { Reloading } from "./reloading.js";
import { loadTls } from "./listeners/tls.js";
import { readFileSync } from "node:fs";
import { decodeText, messageOf } from "../model/text.js";
import { SecretKeys } from "../pki/sealing.js";

export interface Security {
  readonly tls: Reloading<SecureContextOptions> | undefined;
  readonly guard: Guard | undefined;
  readonly secretKeys: SecretKeys | undefined;
  /** Stops following the files. */
  stop(): void;
}

/** Reads the certificates and the policy, and refuses a set-up that is less safe than it looks. */
export function openSecurity(config: ServerConfig, log: Logger): Security {
  checkCombination(config);
  const { tlsCert, tlsKey, clientCa, policy } = config;
  const secretKeys = config.secretKey === undefined ? undefined : readSecretKeys(config.secretKey);
  const tls =
    tlsCert && tlsKey
      ? new Reloading("TLS", (read) => loadTls({ tlsCert, tlsKey, clientCa }, read), log)
      : undefined;
  try {
    const guard = policy ? new Guard(policy, log) : undefined;
    return {
      tls,
      guard,
      secretKeys,
      stop() {
        tls?.stop();
        guard?.stop();
      },
    };
  } catch (error) {
    tls?.stop();
    throw error;
  }
}

function readSecretKeys(file: string): SecretKeys {
  try {
    return new SecretKeys(decodeText(readFileSync(file)));
  } catch (error) {
    throw new Error(`cannot use --secret-key ${file}: ${messageOf(error)}`, { cause: error });
  }
}

function checkCombination({
  listen,
  httpListen,
  tlsCert,
  tlsKey,
  clientCa,
  policy,
  insecure,
}: ServerConfig): void {
  // Most likely an unset shell variable, and not a wish to run without.
  if ([tlsCert, tlsKey, clientCa, policy].includes(""))
    throw new Error("--tls-cert, --tls-key, --client-ca and --policy must not be empty");
  if (!tlsCert !== !tlsKey) throw new Error("--tls-cert and --tls-key go together; give both");
  if (clientCa && !(tlsCert && policy))
    throw new Error("--client-ca checks nobody by itself; give --tls-cert, --tls-key and --policy too");
  const exposed = [listen, httpListen].find((address) => !isLoopback(parseAddress(address).host));
  if (exposed === undefined || insecure || (tlsCert && policy)) return;
  throw new Error(
    `${exposed} is not a loopback address, so it needs --tls-cert, --tls-key and --policy; or listen on 127.0.0.1, or trust the whole network with --insecure (BERTH_INSECURE=1)`,
  );
}
