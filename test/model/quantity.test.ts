import fc from "fast-check";
import { expect, test } from "vitest";
import { formatQuantity, parseQuantity } from "../../src/model/quantity.js";

const UNIT = 10n ** 9n;
const seeded = { seed: 20_261_225, numRuns: 500 };

test.each([
  ["500m", UNIT / 2n],
  ["1.5", (3n * UNIT) / 2n],
  ["+.5", UNIT / 2n],
  ["2.", 2n * UNIT],
  ["2Gi", 2n ** 31n * UNIT],
  ["0.5Ki", 512n * UNIT],
  ["129e6", 129_000_000n * UNIT],
  ["129E6", 129_000_000n * UNIT],
  ["1E", 10n ** 18n * UNIT],
  ["12e-3", 12_000_000n],
  ["1n", 1n],
  ["9007199254740993", 9_007_199_254_740_993n * UNIT],
])("%s is read exactly", (text, billionths) => {
  expect(parseQuantity(text)).toBe(billionths);
});

test.each([
  "",
  ".",
  "m",
  "-1",
  "1 ",
  " 1",
  "1\n",
  "1K",
  "1ki",
  "1GB",
  "1e",
  "1e1.5",
  "1e3m",
  "0x10",
  "1,5",
  "١",
])("%j is malformed", (text) => expect(parseQuantity(text)).toBeUndefined());

test.each(["0.1n", "1e-10", "8Ei", "1e19", "1e999999999999999999999", "1e-999999999", `${"0".repeat(32)}1`])(
  "%s is refused rather than rounded or clamped",
  (text) => expect(parseQuantity(text)).toBeUndefined(),
);

test.each([
  ["cpu", "1.5", "1500m"],
  ["cpu", "2000", "2000"],
  ["memory", "2048Mi", "2Gi"],
  ["memory", "129e6", "129M"],
  ["memory", "1000Mi", "1000Mi"],
  ["memory", "1500m", "1500m"],
] as const)("%s %s is written %s", (resource, text, written) => {
  expect(formatQuantity(resource, parseQuantity(text)!)).toBe(written);
});

test("every amount survives being written and read", () => {
  const amount = fc.tuple(
    fc.bigInt(1n, 10n ** 9n),
    fc.constantFrom(1n, 10n ** 6n, UNIT, UNIT << 20n, UNIT * UNIT),
  );
  const property = fc.property(fc.constantFrom("cpu", "memory"), amount, (resource, [digits, scale]) => {
    expect(parseQuantity(formatQuantity(resource, digits * scale))).toBe(digits * scale);
  });
  fc.assert(property, seeded);
});

test("a decimal with any suffix agrees with floating point", () => {
  const suffixes = { m: 1e-3, "": 1, k: 1e3, M: 1e6, Ki: 1024, Gi: 2 ** 30, e2: 100, "e-2": 0.01 };
  const property = fc.property(
    fc.nat(99_999),
    fc.nat(999),
    fc.constantFrom(...Object.entries(suffixes)),
    (whole, part, [suffix, factor]) => {
      const expected = Number(`${whole}.${part}`) * factor;
      const actual = Number(parseQuantity(`${whole}.${part}${suffix}`)) / 1e9;
      expect(Math.abs(actual - expected)).toBeLessThanOrEqual(expected * 1e-12);
    },
  );
  fc.assert(property, seeded);
});

test("any text gives an amount in range or nothing", () => {
  const text = fc.string({ unit: fc.constantFrom(..."0123456789999..+-eEKMGimn \0"), maxLength: 40 });
  const property = fc.property(text, (input) => {
    const amount = parseQuantity(input) ?? 0n;
    expect(amount >= 0n && amount < 2n ** 63n * UNIT).toBe(true);
  });
  fc.assert(property, seeded);
});
