import { Resolver } from "node:dns/promises";
import { once } from "node:events";
import { connect, type Socket } from "node:net";
import { networkInterfaces } from "node:os";
import type { Address } from "../../network/address.js";
import { addressFault } from "./address-guard.js";
import { checkRange, type EgressOptions, parseRoute } from "./options.js";
import { type Destination, Refused } from "./refusal.js";

const RESOLVER_PATIENCE = { timeout: 2000, tries: 2 };
const ADDRESSES_PER_FAMILY_MAX = 2;
const CONNECT_TIMEOUT_MS = 10_000;
/** A host that has gone must not hold one of a sandbox's connections for ever. */
const KEEP_ALIVE = { keepAlive: true, keepAliveInitialDelay: 60_000 };

/** Gives a name's addresses, and rejects if it has none. */
export type Resolve = (hostname: string, signal: AbortSignal) => Promise<string[]>;

/** Connects to names. It dials the very addresses that it has checked, so a second answer of the DNS changes nothing. */
export class Dialer {
  readonly #routes: ReadonlyMap<string, Address>;
  readonly #allowed: readonly string[];
  readonly #resolve: Resolve;

  constructor({ egressRoutes = [], egressPrivateRanges = [] }: EgressOptions, resolve: Resolve = askDns) {
    this.#routes = new Map(egressRoutes.map(parseRoute));
    this.#allowed = egressPrivateRanges.map(checkRange);
    this.#resolve = resolve;
  }

  /** `signal` also destroys the socket once it is connected. */
  async dial(destination: Destination, signal: AbortSignal): Promise<Socket> {
    const route = this.#routes.get(`${destination.hostname}:${destination.port}`);
    let failure: unknown;
    for (const address of route ? [route] : await this.#addressesOf(destination, signal)) {
      signal.throwIfAborted();
      try {
        return await connectTo(address, signal);
      } catch (error) {
        failure ??= error;
      }
    }
    throw failure;
  }

  async #addressesOf(destination: Destination, signal: AbortSignal): Promise<Address[]> {
    const found = await this.#resolve(destination.hostname, signal);
    const own = Object.values(networkInterfaces()).flatMap((each = []) => each.map(({ address }) => address));
    const faults = found.map((address) => addressFault(address, { allowed: this.#allowed, own }));
    const passed = found.filter((_, index) => !faults[index]);
    if (passed.length > 0) return passed.map((host) => ({ host, port: destination.port }));
    const advice = "the worker's operator can allow that with --egress-private or --egress-route";
    throw new Refused(destination, `it resolves to ${faults[0] ?? "no address"}; ${advice}`);
  }
}

/** Not `dns.lookup`: it has two threads for the whole process, so one sandbox's slow names would hold up the others. */
async function askDns(hostname: string, signal: AbortSignal): Promise<string[]> {
  const resolver = new Resolver(RESOLVER_PATIENCE);
  const cancel = (): void => resolver.cancel();
  signal.addEventListener("abort", cancel);
  const answers = await Promise.allSettled([resolver.resolve4(hostname), resolver.resolve6(hostname)]);
  signal.removeEventListener("abort", cancel);
  const addresses = answers.flatMap((answer) =>
    answer.status === "fulfilled" ? answer.value.slice(0, ADDRESSES_PER_FAMILY_MAX) : [],
  );
  if (addresses.length === 0 && answers[0].status === "rejected") throw answers[0].reason;
  return addresses;
}

async function connectTo(address: Address, signal: AbortSignal): Promise<Socket> {
  const socket = connect({ ...address, ...KEEP_ALIVE, noDelay: true }).on("error", () => undefined);
  const abort = (): void => void socket.destroy(signal.reason as Error);
  signal.addEventListener("abort", abort);
  socket.once("close", () => signal.removeEventListener("abort", abort));
  const timer = setTimeout(
    () => socket.destroy(Object.assign(new Error("no answer"), { code: "ETIMEDOUT" })),
    CONNECT_TIMEOUT_MS,
  );
  await once(socket, "connect").finally(() => clearTimeout(timer));
  return socket;
}
