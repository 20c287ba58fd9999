const NAME = /^(?=.{1,253}$)([\w-]{1,63}\.)*[\w-]{1,63}$/;
/** Resolvers read a name whose last label is a number as an IPv4 address. */
const NUMERIC = /(^|\.)(\d+|0x[\da-f]*)$/i;

/** A name from a sandbox, as rules spell it. Undefined for an address or any other text, which even `*` must not match. */
export function hostnameIn(text: string): string | undefined {
  const name = text.replace(/\.$/, "");
  return NAME.test(name) && !NUMERIC.test(name) ? name.toLowerCase() : undefined;
}
