import { STATUS_CODES } from "node:http";

/** Why a sandbox's look-up, connection or request went no further. The program and `berth describe` both get it. */
export class Refused extends Error {
  readonly hostname: string;
  /** 0 for a look-up. */
  readonly port: number;
  /** For HTTP: 400 for what is malformed, 403 for what is forbidden, and 502 for what was allowed and failed. */
  readonly status: number;

  constructor({ hostname, port }: Destination, why: string, status = 403) {
    super(why);
    this.hostname = hostname;
    this.port = port;
    this.status = status;
  }

  get text(): string {
    return `Berth refused ${this.hostname}:${this.port}: ${this.message}\n`;
  }

  /** A whole HTTP response, which a person can also read among the errors of any other protocol's client. */
  get response(): string {
    const head = [
      `HTTP/1.1 ${this.status} ${STATUS_CODES[this.status] ?? ""}`,
      "Content-Type: text/plain",
      `Content-Length: ${Buffer.byteLength(this.text)}`,
      "Connection: close",
    ];
    return `${head.join("\r\n")}\r\n\r\n${this.text}`;
  }
}

export interface Destination {
  readonly hostname: string;
  readonly port: number;
}

/** Only an error's code is passed on, since its message may hold an address of the operator's network. */
export function asRefusal(error: unknown, destination: Destination): Refused {
  if (error instanceof Refused) return error;
  const { code = "an unknown error" } = error as NodeJS.ErrnoException;
  return new Refused(destination, `the worker's connection to it failed with ${code}`, 502);
}
