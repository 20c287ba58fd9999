import { create } from "@bufbuild/protobuf";
import fc from "fast-check";
import { expect, test } from "vitest";
import { egressRules } from "../../src/api/validation/egress.js";
import { EgressRuleSchema } from "../../src/index.js";
import { EgressRules } from "../../src/model/egress.js";
import { allowancesFor, withAllowances, withoutDestinations } from "../../src/model/egress-edits.js";

const rulesOf = (...rules) => rules.map((rule) => create(EgressRuleSchema, rule));
const faultsOf = (...rules) =>
  egressRules.safeParse(rulesOf(...rules)).error?.issues.map(({ message }) => message) ?? [];
const secret = (changes = {}) => ({
  header: "Authorization",
  credentialUri: "ate-secret://berth/secrets/key",
  ...changes,
});

test.for([
  ["api.example.com", 443, "https"],
  ["api.example.com", 22, "tcp"],
  ["www.example.com", 443, "tlsPassthrough"],
  ["www.example.com", 80, "http"],
  ["example.com", 443, undefined],
  ["a.b.example.com", 443, undefined],
  ["www.example.com.evil.test", 443, undefined],
])("%s:%i is reached as %s", ([hostname, port, kind]) => {
  const rules = rulesOf(
    { http: { hostnames: ["*"] } },
    { tlsPassthrough: { hostnames: ["*.example.com"], ports: { numbers: [22, 443] } } },
    { tcp: { hostnames: ["api.example.com"], ports: { all: {} } } },
    { https: { hostnames: ["api.example.com"] } },
  );
  expect(new EgressRules(rules).match(hostname, port)?.kind).toBe(kind);
});

test.for([
  [{}, "exactly one of http"],
  [{ http: { hostnames: [] } }, "must not be empty"],
  [{ http: { hostnames: ["10.0.0.1"] } }, "not an IP address"],
  [{ http: { hostnames: ["0x7f000001"] } }, "not an IP address"],
  [{ http: { hostnames: ["a.Bc.com"] } }, "lower case"],
  [{ http: { hostnames: ["a*.example.com"] } }, "lower case"],
  [{ http: { hostnames: ["a.com", "a.com"] } }, "twice"],
  [{ tcp: { hostnames: ["a.com"], ports: {} } }, "exactly one of all and numbers"],
  [
    { https: { hostnames: ["a.com"], effects: { replaceHeaders: [secret({ header: "Host" })] } } },
    "routes or frames",
  ],
  [
    { https: { hostnames: ["a.com"], effects: { replaceHeaders: [secret({ prefix: "a\r\nb" })] } } },
    "printable",
  ],
  [
    { https: { hostnames: ["a.com"], effects: { replaceHeaders: [secret({ actorJwt: {} })] } } },
    "not served",
  ],
])("the rule %j is refused: %s", ([rule, fault]) => {
  expect(faultsOf(rule).join()).toContain(fault);
});

test("two rules that would tie are refused, whatever their kinds", () => {
  const tcp = { tcp: { hostnames: ["a.com"], ports: { numbers: [80] } } };
  expect(faultsOf({ http: { hostnames: ["a.com"] } }, tcp)).toEqual([
    "allows a.com:80, which rule 0 does already",
  ]);
});

test("after any edits the rules are valid, and allow exactly what was allowed and not denied since", () => {
  const [hostnames, ports] = [
    ["a.com", "b.com", "c.com"],
    [22, 80, 443],
  ];
  const edit = fc.record({
    allow: fc.boolean(),
    hostname: fc.constantFrom(...hostnames),
    port: fc.constantFrom(...ports),
  });
  const property = fc.property(fc.array(edit), (edits) => {
    let rules = rulesOf();
    for (const each of edits)
      rules = each.allow ? withAllowances(rules, allowancesFor(each)) : withoutDestinations(rules, [each]);
    expect(faultsOf(...rules)).toEqual([]);
    for (const hostname of hostnames)
      for (const port of ports) {
        const last = edits.findLast((each) => each.hostname === hostname && each.port === port);
        expect(new EgressRules(rules).match(hostname, port) !== undefined).toBe(last?.allow ?? false);
      }
  });
  fc.assert(property, { seed: 17 });
});
