import { once } from "node:events";
import { createServer } from "node:net";
import fc from "fast-check";
import { expect, test } from "vitest";
import { addressFault } from "../../../src/agent/egress/address-guard.js";
import { Dialer } from "../../../src/agent/egress/dialer.js";
import { hostnameIn } from "../../../src/agent/egress/hostname.js";
import { checkRange, parseRoute } from "../../../src/agent/egress/options.js";
import { listen } from "./support.js";

const NOTHING = { allowed: [], own: [] };

test.for([
  ["a loopback address", "127.0.0.1 127.255.255.254 ::1 ::ffff:127.0.0.1 ::ffff:7f00:1"],
  ["a link-local address", "169.254.0.1 169.254.169.254 fe80::1 ::ffff:169.254.169.254"],
  ["a private address", "10.0.0.1 172.16.0.0 172.31.255.255 192.168.1.1 100.100.100.200 fd00:ec2::254"],
  ["a reserved address", "0.0.0.0 0.1.2.3 224.0.0.1 255.255.255.255 198.18.0.1 :: ff02::1 fec0::1"],
  ["a reserved address", "64:ff9b::a00:1 2002:a00:1:: 2001::1 ::10.0.0.1 ::ffff:8.8.8.8"],
  [undefined, "1.1.1.1 172.15.255.255 172.32.0.0 100.128.0.0 223.255.255.255 2606:4700::1"],
])("the guard says %s of %s", ([fault, addresses]) => {
  for (const address of addresses!.split(" "))
    expect([address, addressFault(address, NOTHING)]).toEqual([address, fault]);
});

test("a range opens private addresses, but the worker's own only if it is named alone", () => {
  const own = ["10.1.0.5", "10.1.0.6", "45.0.0.1", "2606:4700::5"];
  const allowed = ["10.1.0.0/16", "10.1.0.6", "fd00::/8"];
  const addresses = ["10.1.9.9", "fd00::1", "10.2.0.1", ...own, "2606:4700:0::5"];
  expect(addresses.filter((address) => !addressFault(address, { allowed, own }))).toEqual([
    "10.1.9.9",
    "fd00::1",
    "10.1.0.6",
  ]);
});

test("no way of wrapping an IPv4 address in IPv6 passes the guard", () => {
  const property = fc.property(fc.ipV4(), (address) => {
    const [a, b, c, d] = address.split(".").map((part) => Number(part).toString(16).padStart(2, "0"));
    const wrapped = [`::ffff:${address}`, `::${address}`, `64:ff9b::${address}`, `2002:${a}${b}:${c}${d}::`];
    return wrapped.every((each) => addressFault(each, NOTHING));
  });
  fc.assert(property, { seed: 17 });
});

test("what a URL would read as an address is not a name", () => {
  const property = fc.property(fc.oneof(fc.ipV4Extended(), fc.ipV6()), (text) => !hostnameIn(text));
  fc.assert(property, { seed: 17 });
  expect(
    ["A.Test.", "a b.test", "", "a..test", `${"a".repeat(64)}.test`, "\u212a.test"].map(hostnameIn),
  ).toEqual(["a.test", ...Array(5).fill(undefined)]);
});

test("routes and ranges are checked", () => {
  expect(parseRoute("PyPI.org:443=[::1]:8443")).toEqual(["pypi.org:443", { host: "::1", port: 8443 }]);
  for (const text of [
    "a.test=10.0.0.1:80",
    "a.test:80=b.test:80",
    "a.test:0=10.0.0.1:80",
    "*:80=10.0.0.1:80",
  ])
    expect(() => parseRoute(text)).toThrow("NAME:PORT=IP:PORT");
  for (const text of ["10.0.0.0/33", "10.0.0/8", "a.test", ""])
    expect(() => checkRange(text)).toThrow("a range is");
});

test("a name is resolved once, and the first address that passes and answers is dialled", async () => {
  const server = createServer();
  const port = await listen(server);
  const asked: string[] = [];
  const resolve = (name: string) => (
    asked.push(name),
    Promise.resolve(["127.0.0.1", "127.0.0.2", "127.0.0.1"])
  );
  const dial = (...egressPrivateRanges: string[]) =>
    new Dialer({ egressPrivateRanges }, resolve).dial(
      { hostname: "a.test", port },
      new AbortController().signal,
    );

  await expect(dial()).rejects.toThrow("resolves to the worker's own address");
  await expect(dial("127.0.0.2")).rejects.toThrow(`ECONNREFUSED 127.0.0.2:${port}`);
  const [socket] = await Promise.all([dial("127.0.0.1"), once(server, "connection")]);
  socket.destroy();
  expect(asked).toEqual(["a.test", "a.test", "a.test"]);
});
