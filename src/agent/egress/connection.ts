import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import type { Socket } from "node:net";
import type { Duplex } from "node:stream";
import { connect as connectTls } from "node:tls";
import type { Allowance, RuleKind } from "../../model/egress.js";
import { splice } from "../../network/splice.js";
import type { Authority } from "./authority.js";
import { hostnameIn } from "./hostname.js";
import type { Header } from "./http-headers.js";
import { HttpProxy } from "./http-proxy.js";
import type { Policy } from "./policy.js";
import { asRefusal, type Destination, Refused } from "./refusal.js";
import { intercept, peekServerName, TLS_HANDSHAKE } from "./tls.js";

/** How long a refused program may take to speak first. One that does not is told in plain text. */
const FIRST_BYTE_WAIT_MS = 500;
/** How long a refused program has to read why, and to hang up. */
const REFUSAL_MS_MAX = 10_000;
const HANDSHAKE_TIMEOUT_MS = 30_000;

/** What a connection needs of its sandbox and its worker. */
export interface ConnectionHost {
  policy(): Policy;
  authority(): Authority;
  dial(destination: Destination, signal: AbortSignal): Promise<Socket>;
  record(refusal: Refused): void;
}

/** One connection that a program in a sandbox has made. */
export class OutboundConnection {
  readonly #stream: Duplex;
  readonly #destination: Destination;
  readonly #host: ConnectionHost;
  readonly #abort = new AbortController();
  /** Once it has been allowed: the kind of its rule, and the host that its bytes go to. */
  #carried: { readonly kind: RuleKind; readonly target: Destination } | undefined;

  /** `destination` has the name that the program looked up. */
  constructor(stream: Duplex, destination: Destination, host: ConnectionHost) {
    this.#stream = stream;
    this.#destination = destination;
    this.#host = host;
  }

  /** Resolves once both of its sides have closed. */
  async run(): Promise<void> {
    const stream = this.#stream;
    stream.once("error", () => this.#abort.abort());
    try {
      await this.#carry(this.#allow(this.#destination).kind);
    } catch (error) {
      await this.#refuse(asRefusal(error, this.#carried?.target ?? this.#destination));
    }
    await closed(stream);
    this.#abort.abort();
  }

  /** Breaks it, unless the present policy would carry it in the same way. */
  recheck(): void {
    if (!this.#carried) return;
    const { kind, target } = this.#carried;
    const verdicts = [this.#destination, target].map((each) => this.#host.policy().judge(each, kind));
    if (verdicts.some((verdict) => verdict instanceof Refused)) this.#break();
  }

  #break(): void {
    this.#abort.abort();
    this.#stream.destroy();
  }

  #allow(target: Destination, kind?: RuleKind): Allowance {
    const verdict = this.#host.policy().judge(target, kind);
    if (verdict instanceof Refused) throw verdict;
    this.#carried = { kind: verdict.kind, target };
    return verdict;
  }

  async #carry(kind: RuleKind): Promise<void> {
    switch (kind) {
      case "tcp":
        return this.#passOn(this.#destination);
      case "tlsPassthrough":
        return this.#passOn(await this.#serverNamed());
      case "http":
        return this.#proxy(this.#stream, kind);
      case "https":
        return this.#proxy(await this.#intercept(), kind);
    }
  }

  async #serverNamed(): Promise<Destination> {
    const hostname = hostnameIn((await peekServerName(this.#stream)) ?? "");
    if (!hostname)
      throw new Refused(this.#destination, "it is allowed only for TLS that names its server", 400);
    const target = { ...this.#destination, hostname };
    this.#allow(target, "tlsPassthrough");
    return target;
  }

  async #passOn(target: Destination): Promise<void> {
    const upstream = await this.#host.dial(target, this.#abort.signal);
    splice(upstream, this.#stream);
    await closed(upstream);
  }

  async #intercept(): Promise<Duplex> {
    const certificate = await this.#host.authority().issue(this.#destination.hostname);
    return intercept(this.#stream, certificate).catch((error: unknown) => {
      const { code = "no code" } = error as NodeJS.ErrnoException;
      const why =
        code === "ERR_SSL_HTTP_REQUEST"
          ? "it is allowed only for HTTPS, and the program sent plain HTTP"
          : `the program broke off the TLS handshake, and may not trust Berth's authority (${code})`;
      throw new Refused(this.#destination, why, 502);
    });
  }

  #proxy(client: Duplex, kind: "http" | "https"): Promise<void> {
    return new HttpProxy(client, {
      destination: this.#destination,
      admit: (request, target) => this.#admit(request, target, kind),
      dial: (target) =>
        kind === "http" ? this.#host.dial(target, this.#abort.signal) : this.#dialTls(target),
      record: (refusal) => this.#record(refusal),
    }).serve();
  }

  #admit({ method, headers }: IncomingMessage, target: Destination, kind: RuleKind): Header[] {
    const asked = this.#allow(target, kind).headers.filter(({ header }) =>
      Object.hasOwn(headers, header.toLowerCase()),
    );
    if (asked.length > 0 && /^TRAC[EK]$/.test(method ?? ""))
      throw new Refused(target, "the answer to TRACE would hold the secret");
    return asked.map((each) => [each.header, this.#host.policy().credential(each, target)]);
  }

  /** Resolves only once the host has proved its name, so no request can go out before that. */
  async #dialTls(target: Destination): Promise<Socket> {
    const socket = await this.#host.dial(target, this.#abort.signal);
    // Said outright, since NODE_TLS_REJECT_UNAUTHORIZED changes the default.
    const secure = connectTls({ socket, servername: target.hostname, rejectUnauthorized: true });
    secure.on("error", () => undefined);
    await once(secure, "secureConnect", { signal: AbortSignal.timeout(HANDSHAKE_TIMEOUT_MS) }).catch(
      (error: unknown) => {
        secure.destroy();
        throw error;
      },
    );
    return secure;
  }

  /**
   * Tells the program why it was refused, inside TLS if it speaks that. If it was allowed and could not connect, it gets
   * a reset, as it would with no proxy.
   */
  async #refuse(refusal: Refused): Promise<void> {
    const { aborted } = this.#abort.signal;
    if (!aborted) this.#record(refusal);
    if (aborted || refusal.status === 502) {
      this.#break();
      return;
    }
    try {
      const first = await peekByte(this.#stream);
      const isTls = first === TLS_HANDSHAKE && hostnameIn(refusal.hostname);
      const client = isTls
        ? await intercept(this.#stream, await this.#host.authority().issue(refusal.hostname))
        : this.#stream;
      // A client that has not sent its request yet would take an answer for a broken connection.
      if (isTls) await peekByte(client);
      client.end(refusal.response).resume();
    } catch {
      this.#break();
    }
  }

  #record(refusal: Refused): void {
    this.#host.record(refusal);
    const timer = setTimeout(() => this.#break(), REFUSAL_MS_MAX);
    void closed(this.#stream).then(() => clearTimeout(timer));
  }
}

async function peekByte(stream: Duplex): Promise<number | undefined> {
  if (stream.readableLength === 0)
    await once(stream, "readable", { signal: AbortSignal.timeout(FIRST_BYTE_WAIT_MS) }).catch(
      () => undefined,
    );
  const chunk = stream.read() as Buffer | null;
  if (chunk) stream.unshift(chunk);
  return chunk?.[0];
}

async function closed(stream: Duplex): Promise<void> {
  if (!stream.closed) await new Promise((resolve) => stream.once("close", resolve));
}
