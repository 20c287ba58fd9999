import { readFileSync } from "node:fs";
import { join } from "node:path";
import dnsPacket, { type RecordType } from "dns-packet";
import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { answerQuery } from "../../../src/agent/egress/dns.js";
import { NAMES_MAX, NameTable } from "../../../src/agent/egress/name-table.js";
import { REPORT_INTERVAL_MS } from "../../../src/agent/egress/refusal-reports.js";
import { scratch } from "../scratch.js";
import { egressWith } from "./support.js";

const query = (name: string, type: RecordType = "A") =>
  dnsPacket.encode({ type: "query", id: 7, questions: [{ name, type }] });

test.for([
  ["A.b.test", "A", "NOERROR", ["127.128.0.1"]],
  ["a.b.test", "AAAA", "NOERROR", []],
  ["b.test", "A", "NXDOMAIN", []],
  ["x.a.b.test", "A", "NXDOMAIN", []],
  ["a b.b.test", "A", "FORMERR", []],
] as const)("a query for %s of type %s gets %s", async ([name, type, rcode, addresses]) => {
  const { egress } = await egressWith({ rules: [{ http: { hostnames: ["*.b.test"] } }] });
  expect(dnsPacket.decode(egress.answer(query(name, type), () => "127.128.0.1")!)).toMatchObject({
    id: 7,
    rcode,
    answers: addresses.map((data) => ({ name, data })),
  });
});

test("any bytes get a well-formed answer or none, and only real names are looked up", () => {
  const changes = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 4 });
  const damaged = fc.tuple(fc.domain(), changes, fc.nat(300)).map(([name, edits, length]) => {
    const bytes = query(name);
    for (const [index, byte] of edits) bytes[index % bytes.length] = byte;
    return bytes.subarray(0, length);
  });
  let answered = 0;
  const property = fc.property(fc.oneof(damaged, fc.uint8Array({ maxLength: 600 })), (bytes) => {
    const answer = answerQuery(Buffer.from(bytes), (name) => {
      expect(name).toMatch(/^[a-z\d_.-]{1,253}$/);
      answered++;
      return "127.128.0.1";
    });
    expect(answer && dnsPacket.decode(answer).id).toBe(
      bytes.length < 12 ? undefined : bytes[0] * 256 + bytes[1],
    );
  });
  fc.assert(property, { seed: 17, numRuns: 2000 });
  expect(answered).toBeGreaterThan(100);
});

test("the first refusal is reported at once, and the latest 16 of a flood follow in one report", async () => {
  const { egress, reports, worker } = await egressWith({});
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  for (let index = 0; index < 100; index++) egress.answer(query(`n${index >> 1}.test`), () => "");
  expect(reports).toEqual([[{ hostname: "n0.test", port: 0, message: "no rule allows it" }]]);
  vi.advanceTimersByTime(3 * REPORT_INTERVAL_MS);
  expect(reports.slice(1).map((each) => each.map(({ hostname }) => hostname))).toEqual([
    Array.from({ length: 16 }, (_, index) => `n${49 - index}.test`),
  ]);
  expect([worker.traffic.take().refusals, worker.traffic.take().refusals]).toEqual([100, 0]);
});

test("names keep addresses of their own, in a table and a file of bounded size", () => {
  const file = join(scratch(), "names");
  const table = new NameTable(file);
  const inUse = table.addressOf("in-use.test");
  const names = Array.from({ length: 3 * NAMES_MAX }, (_, index) => `n${index}.test`);
  const addresses = names.map((name) => (table.nameAt(inUse), table.addressOf(name)));
  expect([table.nameAt(inUse), table.nameAt(addresses[0])]).toEqual(["in-use.test", undefined]);
  expect(addresses.slice(1 - NAMES_MAX).map((each) => table.nameAt(each))).toEqual(
    names.slice(1 - NAMES_MAX),
  );
  expect(readFileSync(file, "utf8").split("\n").length).toBeLessThanOrEqual(2 * NAMES_MAX + 1);
  expect(new NameTable(file).nameAt(addresses.at(-1)!)).toBe(names.at(-1));
  expect(table.addressOf(names[0])).toBe(addresses[0]);
});
