import { InvalidArgumentError } from "commander";
import fc from "fast-check";
import { expect } from "vitest";
import { selectorOption } from "../../src/cli/filter.js";
import { parseDuration } from "../../src/model/duration.js";
import { nodeInExtension } from "../../src/server/auth/certificate.js";
import { parsePolicy } from "../../src/server/auth/policy.js";
import { test } from "../support/berth.js";
import { outcome } from "../support/refusals.js";

const seeded = (numRuns: number) => ({ seed: 5, numRuns });

/** A good input with a few pieces cut out or put in, which reaches further into a parser than noise does. */
function mutated(good: string, pieces: string[]) {
  const piece = fc.oneof(fc.constantFrom("", ...pieces), fc.string({ unit: "binary", maxLength: 2 }));
  return fc
    .array(fc.tuple(fc.nat(good.length), fc.nat(4), piece), { maxLength: 3 })
    .map((edits) =>
      edits.reduce((text, [at, cut, put]) => text.slice(0, at) + put + text.slice(at + cut), good),
    );
}

/** Checks each input, and fails unless some were read and some refused. */
async function fuzz<T>(
  inputs: fc.Arbitrary<T>,
  runs: number,
  isRead: (input: T) => boolean | Promise<boolean>,
) {
  const results = new Set();
  await fc.assert(
    fc.asyncProperty(inputs, async (input) => void results.add(await isRead(input))),
    seeded(runs),
  );
  expect(results).toEqual(new Set([true, false]));
}

/** Whether `parse` returns. What it throws goes to `check`. */
function returns(parse: () => unknown, check: (error: Error) => void) {
  try {
    parse();
    return true;
  } catch (error) {
    check(error);
    return false;
  }
}

test("a selector gives a test or a usage error", () => {
  const { parseArg } = selectorOption();
  return fuzz(mutated("zone in (a,b),!gpu,tier!=x", [..."(),!= ", "notin", "__proto__"]), 1000, (text) =>
    returns(
      () => expect(parseArg(text, undefined).matches({ zone: "a" })).toBeTypeOf("boolean"),
      (error) => expect(error).toBeInstanceOf(InvalidArgumentError),
    ),
  );
});

test("a duration is whole milliseconds up to a week, or nothing", () =>
  fuzz(mutated("1h30m1.5s", [..."09.-ehms ", "999999999"]), 1000, (text) => {
    const ms = parseDuration(text);
    if (ms !== undefined) expect(Number.isInteger(ms) && ms >= 0 && ms <= 7 * 86_400_000).toBe(true);
    return ms !== undefined;
  }));

test("a certificate's extension gives a node's name or UNAUTHENTICATED", () => {
  const json = fc.oneof(
    mutated('{"PodName":"p","NodeName":"node-a"}', [...'{}[]":,\\', "\\u0000", "null"]),
    fc.jsonValue().map((NodeName) => JSON.stringify({ NodeName })),
    fc.constant("[".repeat(20_000)),
  );
  return fuzz(
    fc.oneof(
      fc.uint8Array(),
      json.map((text) => Buffer.from(text)),
    ),
    1000,
    (bytes) =>
      returns(
        () => expect(nodeInExtension(bytes)).toMatch(/^[a-z0-9][a-z0-9.-]*$/),
        (error) => expect(error).toMatchObject({ reason: "UNAUTHENTICATED" }),
      ),
  );
});

const POLICY = `tokens:
  - { name: ci, sha256: ${"a".repeat(64)}, expires: 2030-01-31T12:00:00Z }
issuers:
  - { name: k8s, issuer: "https://127.0.0.1", audience: berth }
bindings:
  - role: editor
    subjects: &ci [token:ci]
    atespaces: team-a
  - role: agent
    subjects: *ci
    create: { classes: gvisor, pools: [a], labels: { zone: "*" } }
limits:
  calls_per_second: 10
`;

test("a policy is read, or refused by file and line", () => {
  const pieces = [
    ...":-[]{}\"'*&!|>?#\n\t ",
    "&ci ",
    "*ci",
    "!!set ",
    "!!binary ",
    "<<: ",
    "__proto__",
    "---\n",
  ];
  return fuzz(mutated(POLICY, pieces), 400, (text) =>
    returns(
      () => expect(parsePolicy("p.yaml", text).bindings).not.toEqual([]),
      ({ message }) => expect(message).toMatch(/^p\.yaml:[1-9]\d*: \S/),
    ),
  );
});

test("a policy that is deep, or that multiplies by aliases, is refused by file and line", () => {
  const doubling = Array.from({ length: 40 }, (_, n) => `k${n + 1}: &a${n + 1} [*a${n}, *a${n}]`);
  for (const text of ["[".repeat(5000), ["k0: &a0 [x]", ...doubling].join("\n"), "bindings: &a [*a]"])
    expect(() => parsePolicy("p.yaml", text)).toThrow(/^p\.yaml:\d+: /);
});

test("a page token gives a page or INVALID_ARGUMENT", async ({ shared }) => {
  await shared.atespace("other");
  const { nextPageToken } = await shared.control.listAtespaces({ options: { pageSize: 1 } });
  const inside = mutated(Buffer.from(nextPageToken, "base64url").toString(), [...":/.'%\0\n", "actors"]);
  const tokens = fc.oneof(
    mutated(nextPageToken, ["="]),
    inside.map((text) => Buffer.from(text).toString("base64url")),
  );
  await fuzz(tokens, 150, async (pageToken) => {
    const result = await outcome(shared.control.listAtespaces({ options: { pageToken } }));
    expect(result).toMatch(/^OK$|\[invalid_argument\] options.page_token/);
    return result === "OK";
  });
});

test("a bookmark gives a watch or a refusal", async ({ shared }) => {
  async function first(bookmark: string) {
    const hangUp = new AbortController();
    const messages = shared.client.watch.watchActors({ bookmark }, { signal: hangUp.signal });
    return (
      await messages[Symbol.asyncIterator]()
        .next()
        .finally(() => hangUp.abort())
    ).value;
  }
  await fuzz(mutated((await first("")).bookmark, [..."09.-e\n", "9".repeat(20)]), 100, async (bookmark) => {
    const result = await outcome(first(bookmark));
    expect(result).toMatch(/^OK$|_EXPIRED$|\[invalid_argument\] bookmark/);
    return result === "OK";
  });
});
