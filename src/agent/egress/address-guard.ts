import { BlockList, isIPv6 } from "node:net";

/** What leads to no host of the public internet, by the word that a refusal uses for it. */
const SPECIAL = Object.entries({
  loopback: "127.0.0.0/8 ::1",
  "link-local": "169.254.0.0/16 fe80::/10",
  // The single address is where Azure's hosts serve their guests.
  private: "10.0.0.0/8 100.64.0.0/10 172.16.0.0/12 192.168.0.0/16 168.63.129.16 fc00::/7",
  reserved: `0.0.0.0/8 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24
    224.0.0.0/3 2001::/23 2001:db8::/32 2002::/16 3fff::/20`,
}).map(([kind, ranges]) => ({ kind, list: listOf(ranges.split(/\s+/)) }));
/** The rest of IPv6 includes the forms that wrap an IPv4 address, which may be a private one. */
const GLOBAL_IPV6 = listOf(["2000::/3"]);

/**
 * Why a sandbox may not reach an address, or undefined if it may. `allowed` holds the operator's addresses and
 * ranges. A range does not open the worker's `own` addresses: each of those must be named by itself.
 */
export function addressFault(
  address: string,
  { allowed, own }: { allowed: readonly string[]; own: readonly string[] },
): string | undefined {
  const isIn = (list: BlockList): boolean => list.check(address, familyOf(address));
  const singles = allowed.filter((range) => !range.includes("/"));
  if (isIn(listOf(singles))) return undefined;
  if (isIn(listOf(own))) return "the worker's own address";
  if (isIn(listOf(allowed))) return undefined;
  const special = SPECIAL.find(({ list }) => isIn(list));
  if (special) return `a ${special.kind} address`;
  return isIPv6(address) && !isIn(GLOBAL_IPV6) ? "a reserved address" : undefined;
}

function listOf(ranges: readonly string[]): BlockList {
  const list = new BlockList();
  for (const [network = "", bits] of ranges.map((range) => range.split("/"))) {
    if (bits === undefined) list.addAddress(network, familyOf(network));
    else list.addSubnet(network, Number(bits), familyOf(network));
  }
  return list;
}

function familyOf(address: string): "ipv4" | "ipv6" {
  return isIPv6(address) ? "ipv6" : "ipv4";
}
