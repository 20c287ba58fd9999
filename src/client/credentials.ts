import { createPrivateKey, X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { createSecureContext, type SecureContext } from "node:tls";
import { getSystemErrorMap } from "node:util";
import { decodeText } from "../model/text.js";

/** Polled, since a watch misses the swap of links by which Kubernetes updates a mounted Secret. */
const POLL_INTERVAL_MS = 250;
/** Printable ASCII with no spaces, which is what an authorization header can carry. */
const TOKEN = /^[!-~]+$/;

export interface CredentialOptions {
  /** The path of the authorities, as PEM, that the server's certificate must come from. Turns TLS on. */
  readonly ca?: string;
  /** The path of the client's certificate, as PEM. Turns TLS on. */
  readonly cert?: string;
  /** The path of that certificate's key. */
  readonly key?: string;
  /** The path of a bearer token. The server goes by a token before a certificate. */
  readonly tokenFile?: string;
  /** A bearer token that never changes. */
  readonly token?: string;
  /** Turns TLS on. Without `ca`, the public authorities that Node trusts are trusted. */
  readonly tls?: boolean;
}

type Contents = Readonly<Record<"ca" | "cert" | "key" | "token", string | undefined>>;

/** What a client presents and trusts. It follows the files, and a bad change leaves the last good ones in use. */
export class Credentials {
  readonly secure: boolean;
  readonly #options: CredentialOptions;
  readonly #listeners = new Set<() => void>();
  #contents: Contents;
  #context: SecureContext | undefined;
  #readAtMs = performance.now();
  #timer: NodeJS.Timeout | undefined;

  /** Throws, naming the file, if one is unreadable or holds something else. */
  constructor(options: CredentialOptions) {
    const { ca, cert, key, token, tokenFile, tls } = options;
    // An empty value is most likely an unset variable, so it must not be read as "no credential".
    if ([ca, cert, key, token, tokenFile].includes(""))
      throw new TypeError("ca, cert, key, token and tokenFile must not be empty");
    if (!cert !== !key) throw new TypeError("cert and key go together; give both");
    if (token && tokenFile) throw new TypeError("give token or tokenFile, not both");
    this.secure = tls === true || ca !== undefined || cert !== undefined;
    this.#options = options;
    this.#contents = read(options);
    this.#context = this.#contextOf(this.#contents);
  }

  get token(): string | undefined {
    return this.#contents.token;
  }

  /** A new object after each change. */
  get context(): SecureContext | undefined {
    return this.#context;
  }

  /** Reads the files again, unless that was done a moment ago. */
  refresh(): void {
    if (performance.now() - this.#readAtMs >= POLL_INTERVAL_MS) this.#reload();
  }

  /** Polls for as long as anyone listens. Returns the function that stops listening. */
  onChange(listener: () => void): () => void {
    const { ca, cert, tokenFile } = this.#options;
    this.#listeners.add(listener);
    if (ca ?? cert ?? tokenFile) this.#timer ??= setInterval(() => this.#reload(), POLL_INTERVAL_MS).unref();
    return () => {
      this.#listeners.delete(listener);
      if (this.#listeners.size === 0) this.dropListeners();
    };
  }

  dropListeners(): void {
    this.#listeners.clear();
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  #reload(): void {
    this.#readAtMs = performance.now();
    try {
      const contents = read(this.#options);
      if (JSON.stringify(contents) === JSON.stringify(this.#contents)) return;
      this.#context = this.#contextOf(contents);
      this.#contents = contents;
    } catch {
      // A rotation that is half done, such as a new certificate beside the old key.
      return;
    }
    for (const listener of this.#listeners) listener();
  }

  #contextOf({ ca, cert, key }: Contents): SecureContext | undefined {
    if (!this.secure) return undefined;
    const paths = this.#options;
    // OpenSSL would silently read a file that is not PEM as an empty list of authorities.
    if (ca !== undefined) parsed(paths.ca, "certificate", () => new X509Certificate(ca));
    if (cert !== undefined && key !== undefined) {
      const leaf = parsed(paths.cert, "certificate", () => new X509Certificate(cert));
      if (!leaf.checkPrivateKey(parsed(paths.key, "unencrypted private key", () => createPrivateKey(key))))
        throw new Error(`${paths.key ?? ""} is not the key of the certificate in ${paths.cert ?? ""}`);
    }
    // An authority in the file is trusted even if it is not a root.
    const options = { ca, cert, key, allowPartialTrustChain: ca !== undefined };
    return parsed(paths.cert, "usable certificate chain", () => createSecureContext(options));
  }
}

function read({ ca, cert, key, tokenFile, token: given }: CredentialOptions): Contents {
  const token = (textOf(tokenFile) ?? given)?.trim();
  if (token !== undefined && !TOKEN.test(token))
    throw new Error(`${tokenFile ?? "token"} must hold one token and nothing else`);
  return { ca: textOf(ca), cert: textOf(cert), key: textOf(key), token };
}

function textOf(path: string | undefined): string | undefined {
  if (path === undefined) return undefined;
  // PEM text given as a path may be a private key, which the error below would print.
  if (path.includes("-----BEGIN")) throw new TypeError("give the path of a PEM file, not its text");
  try {
    return decodeText(readFileSync(path));
  } catch (error) {
    const { errno = 0, message } = error as NodeJS.ErrnoException;
    throw new Error(`cannot read ${path} (${getSystemErrorMap().get(errno)?.[1] ?? message})`);
  }
}

function parsed<T>(path: string | undefined, what: string, parse: () => T): T {
  try {
    return parse();
  } catch (cause) {
    throw new Error(`${path ?? ""} holds no ${what} in PEM form`, { cause });
  }
}
