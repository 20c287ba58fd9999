import { DNS_LABEL } from "./names.js";
import { pathOf, type Ref } from "./refs.js";

/** Names the actor of a request to the gateway, as ATESPACE/ACTOR. */
export const ACTOR_HEADER = "ate-target-actor";
/** Names the port, beside `ACTOR_HEADER`. */
export const PORT_HEADER = "berth-port";
/** On an agent's answer to a follower: how many of the bytes were written before the request. */
export const EARLIER_BYTES_HEADER = "berth-earlier-bytes";
/** The port of a request that names none. */
export const DEFAULT_PORT = 80;
/** Browsers resolve every name under it to loopback, with no DNS. */
export const DEFAULT_DOMAIN = "localhost";

const SEPARATOR = "--";
/** The limit of DNS. */
const LABEL_CHARACTERS_MAX = 63;

/** One port of one actor. */
export interface ActorPort {
  readonly actor: Ref;
  readonly port: number;
}

/** Only the plain spelling counts, so that a port has one host name. */
export function parsePort(text: string): number | undefined {
  return /^[1-9]\d{0,4}$/.test(text) && Number(text) <= 65535 ? Number(text) : undefined;
}

/**
 * `PORT--ACTOR--ATESPACE.DOMAIN`. It is one label under the domain, so one wildcard certificate serves all.
 * Throws if the label would be too long, or could be read as another actor's.
 */
export function hostNameOf({ actor, port }: ActorPort, domain = DEFAULT_DOMAIN): string {
  if (parsePort(String(port)) === undefined) throw new RangeError(`a port is from 1 to 65535, not ${port}`);
  const label = [port, actor.name, actor.atespace].join(SEPARATOR);
  const fault = faultOf(actor, label);
  if (fault === undefined) return `${label}.${domain}`;
  throw new RangeError(
    `port ${port} of actor ${pathOf(actor)} has no host name, because ${fault}; name it with the headers ${ACTOR_HEADER} and ${PORT_HEADER}`,
  );
}

/** The reverse of `hostNameOf`, in any case of letters. Undefined for every name that it would not make. */
export function parseHostName(hostName: string, domain = DEFAULT_DOMAIN): ActorPort | undefined {
  const [label = "", ...rest] = hostName.toLowerCase().split(".");
  const [digits = "", name = "", atespace = "", ...more] = label.split(SEPARATOR);
  const [actor, port] = [{ atespace, name }, parsePort(digits)];
  if (rest.join(".") !== domain.toLowerCase() || more.length > 0 || port === undefined) return undefined;
  return faultOf(actor, label) === undefined ? { actor, port } : undefined;
}

function faultOf({ atespace, name }: Ref, label: string): string | undefined {
  if (!DNS_LABEL.test(name) || !DNS_LABEL.test(atespace)) return "its name or atespace is not valid";
  if (name.includes(SEPARATOR) || atespace.includes(SEPARATOR))
    return `its name or atespace holds "${SEPARATOR}"`;
  if (label.length > LABEL_CHARACTERS_MAX)
    return `${label} is longer than the ${LABEL_CHARACTERS_MAX} characters that DNS allows`;
  return undefined;
}
