import { existsSync, rmSync } from "node:fs";
import { pino } from "pino";
import { describe, expect } from "vitest";
import { parsePolicy } from "../../src/server/auth/policy.js";
import { DEFAULT_CONFIG } from "../../src/server/config.js";
import { openSecurity } from "../../src/server/security.js";
import { createAuthority } from "../support/authority.js";
import { outcome } from "../support/refusals.js";
import {
  authority,
  BINDINGS,
  PORTS,
  prepareSecure,
  startSecure,
  test,
  user,
} from "../support/secure-berth.js";

const check = (caller) => outcome(caller.control.listAtespaces({}));
const DAMAGED = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
const BOUND = "bindings:\n  - role: admin\n    subjects: token:a\n";

async function reloadFaults(berth) {
  return Number(/^berth_reload_faults (\d+)/m.exec((await berth.get("/metrics")).body)?.[1]);
}

/** Shows that each watch is still open, by a change that it must see. */
async function expectOpen({ admin }, watches) {
  await admin.atespace("team-a");
  await admin.template("team-a/web");
  await admin.actor("team-a/a1", { template: "team-a/web" });
  for (const { seen } of watches) await expect.poll(() => seen.at(-1).actor?.metadata.name).toBe("a1");
}

test("new TLS files serve new connections on both ports, and open ones carry on", async () => {
  const berth = await startSecure();
  const watches = await Promise.all(PORTS.map(async (port) => (await berth.as("admin", port)).watchActors()));
  expect(await check(berth.admin)).toBe("OK");
  const next = await createAuthority("next");
  const { cert, key } = await next.server();

  expect(await berth.reload({ "server.crt": cert })).toMatchObject({
    msg: "TLS not reloaded; the last good one stays in force",
    fault: expect.stringContaining("server.key:1: this is not the key"),
  });
  for (const port of PORTS) expect(await check(await berth.as("admin", port))).toBe("OK");

  expect((await berth.reload({ "server.key": key, "ca.crt": next.cert })).msg).toBe("TLS reloaded");
  for (const port of PORTS) {
    const signedBy = async (signer) =>
      check(berth.connect({ ca: next.cert, ...(await signer.client(user("admin"))) }, port));
    expect([await signedBy(next), await signedBy(authority)]).toEqual(["OK", "UNAUTHENTICATED"]);
  }
  await expectOpen(berth, watches);
});

test("a new policy applies to open connections, and ends just the streams that lose by it", async () => {
  const wide = { role: "viewer", subjects: user("editor"), atespaces: "team-b" };
  const berth = await startSecure({ bindings: [...BINDINGS, wide] });
  const onBothPorts = (connect) =>
    Promise.all(
      PORTS.map(async (port) => {
        const caller = await connect(port);
        return { caller, ...(await caller.watchActors()) };
      }),
    );
  const unbound = await onBothPorts((port) => berth.as("rival", port));
  const narrowed = await onBothPorts((port) => berth.as("editor", port));
  const revoked = await onBothPorts((port) => berth.connect({ token: "secret-viewer" }, port));
  const kept = await onBothPorts((port) => berth.as("viewer", port));
  await berth.admin.control.createWorker({ worker: { metadata: { name: "w1" }, nodeName: "a" } });
  const agent = await (await berth.as("node/a")).attach("w1");
  const promoted = await berth.as("nobody");
  expect(await check(promoted)).toBe("PERMISSION_DENIED");

  const remaining = BINDINGS.filter(
    ({ role, subjects }) => role !== "agent" && subjects[0] !== user("rival"),
  );
  await berth.setPolicy({
    tokens: [],
    bindings: [...remaining, { role: "admin", subjects: user("nobody") }],
  });

  const fates = (all) =>
    Promise.all(all.map(async ({ ended, caller }) => `${await outcome(ended)}, then ${await check(caller)}`));
  expect(await fates(unbound)).toEqual(Array(2).fill("PERMISSION_DENIED, then PERMISSION_DENIED"));
  expect(await fates(narrowed)).toEqual(Array(2).fill("SESSION_ENDED, then OK"));
  expect(await fates(revoked)).toEqual(Array(2).fill("UNAUTHENTICATED, then UNAUTHENTICATED"));
  expect(await outcome(agent.ended)).toBe("PERMISSION_DENIED");
  expect(berth.logs).toContainEqual(
    expect.objectContaining({ msg: "audit", target: "w1", outcome: "PERMISSION_DENIED" }),
  );
  expect(await check(promoted)).toBe("OK");
  await expectOpen(berth, kept);
});

test("a policy that breaks or vanishes leaves the last good one in force, until it is mended", async () => {
  const berth = await startSecure();
  const viewer = await berth.as("viewer");
  const watch = await viewer.watchActors();
  const { level, fault } = await berth.reload({ "policy.yaml": `${BOUND}    colour: red\n` });
  expect([level, fault]).toEqual([50, `${berth.path("policy.yaml")}:4: bindings[0].colour: unknown key`]);
  expect(await reloadFaults(berth)).toBe(1);
  rmSync(berth.path("policy.yaml"));
  expect((await berth.reload({})).fault).toContain("cannot be read");
  await expectOpen(berth, [watch]);
  await berth.setPolicy({ bindings: BINDINGS.slice(0, 1) });
  expect(await check(viewer)).toBe("PERMISSION_DENIED");
  expect(await reloadFaults(berth)).toBe(0);
});

test("revoking the last token or subject, which leaves a bare key, takes effect", async () => {
  const berth = await startSecure();
  const holder = await berth.connect({ token: "secret-viewer" }, PORTS[0]);
  expect(await check(holder)).toBe("OK");
  const bare = `tokens:\n${BOUND}  - role: viewer\n    subjects:\n    atespaces:\n`;
  expect((await berth.reload({ "policy.yaml": bare })).msg).toBe("policy reloaded");
  expect(await check(holder)).toBe("UNAUTHENTICATED");
});

test("an expired certificate does not replace a good one", async () => {
  const berth = await startSecure();
  const { cert, key } = await authority.client(user("old"), { from: -2, until: -1 });
  expect((await berth.reload({ "server.crt": cert, "server.key": key })).fault).toContain("expired on");
  expect(await check(await berth.as("admin"))).toBe("OK");
});

test("a token's expiry may be written as `date` prints it", () => {
  const token = `{ name: a, sha256: ${"0".repeat(64)}, expires: 2030-01-31 12:00:00+0530 }`;
  const [{ expires }] = parsePolicy("policy.yaml", `${BOUND}tokens: [${token}]`).tokens;
  expect(new Date(expires!).toISOString()).toBe("2030-01-31T06:30:00.000Z");
});

const issuer = (fields) => `${BOUND}issuers:\n  - name: k\n    audience: berth\n    ${fields}\n`;
const afterRoot = authority.cert.split("\n").length;

// prettier-ignore
test.for([
  ["policy.yaml", "", "policy.yaml:1: bindings: is required"],
  ["policy.yaml", `${BOUND}\t- role: admin\n`, "policy.yaml:4: "],
  ["policy.yaml", `${BOUND}    role: viewer\n`, "policy.yaml:4: this key is given twice"],
  ["policy.yaml", `${BOUND}---\n${BOUND}`, "policy.yaml:5: a policy is one YAML document"],
  ["policy.yaml", `${BOUND}  - role: root\n    subjects: token:b\n`, "policy.yaml:4: bindings[1].role: "],
  ["policy.yaml", `${BOUND}  - role: viewer\n    subjects: token:b\n`, "policy.yaml:4: bindings[1].atespaces: is required"],
  ["policy.yaml", `${BOUND}  - role: viewer\n    subjects: token:b\n    atespaces: *all\n`, "policy.yaml:6: "],
  ["policy.yaml", `${BOUND}  - role: viewer\n    subjects: token:b\n    atespaces: *\n`, "policy.yaml:6: a value that starts with * must be in quotes"],
  ["policy.yaml", `${BOUND}[a]: b\n`, "policy.yaml:4: a: unknown key"],
  ["policy.yaml", BOUND.replace("token:a", "token:a, token:b"), "policy.yaml:3: bindings[0].subjects[0]: must be one subject"],
  ["policy.yaml", BOUND.replace("token:a", "jwt:k:a\n      spiffe://berth/user/b"), "policy.yaml:3: bindings[0].subjects[0]: must be one subject"],
  ["policy.yaml", `${BOUND}  - role: agent\n    subjects: jwt:k:CN=a, OU=b\n    create:\n      classes: a\n      pools: a\n      labels:\n        zone: a, b\n`, "policy.yaml:10: bindings[1].create.labels.zone[0]: must be a label's value"],
  ["policy.yaml", `${BOUND}tokens: ${"[".repeat(100_000)}`, "policy.yaml:4: lists and mappings are nested more than 32 deep"],
  ["policy.yaml", "#".repeat(2 ** 24 + 1), "policy.yaml: cannot be read (it is larger than 16 MiB)"],
  ["policy.yaml", `${BOUND}    atespaces: team-a\n`, "policy.yaml:4: bindings[0].atespaces: "],
  ["policy.yaml", `${BOUND}  - role: admin\n    subjects: spiffe://*/user/a\n`, "policy.yaml:5: bindings[1].subjects"],
  ["policy.yaml", `${BOUND}limit:\n  calls_per_second: 5\n`, "policy.yaml:4: limit: unknown key"],
  ["policy.yaml", `${BOUND}limits:\n  calls_per_second: many\n`, "policy.yaml:5: limits.calls_per_second: must be a whole number"],
  ["policy.yaml", `${BOUND}tokens:\n  - name: a\n    sha256: secret\n`, "policy.yaml:6: tokens[0].sha256: "],
  ["policy.yaml", issuer("issuer: ftp://127.0.0.1"), "policy.yaml:7: issuers[0].issuer: must be an https"],
  ["policy.yaml", issuer("issuer: k\n    algorithms: HS256"), "policy.yaml:8: issuers[0].algorithms"],
  ["policy.yaml", issuer("issuer: k\n    jwks_file: ca.crt"), "ca.crt:1: is not a JSON Web Key Set"],
  ["policy.yaml", issuer("issuer: k\n    jwks_file: absent"), "absent: cannot be read"],
  ["server.crt", "hello", "server.crt:1: holds no certificate"],
  ["server.key", authority.cert, "server.key:1: holds no private key"],
  ["server.key", `\n${DAMAGED.replaceAll("CERTIFICATE", "PRIVATE KEY")}`, "server.key:2: this private key is damaged"],
  ["ca.crt", authority.cert + DAMAGED, `ca.crt:${afterRoot}: this certificate is damaged`],
  ["issuer.crt", "", "issuer.crt:1: holds no certificate"],
])("broken file %# stops the start, by file and line, before the store is touched", async ([file, content, fault]) => {
  const berth = await prepareSecure();
  berth.write({ [file]: content });
  await expect(berth.start()).rejects.toThrow(berth.path(fault));
  expect(existsSync(berth.path("berth.db"))).toBe(false);
});

// The check alone is run, so that nothing listens on these addresses even if it fails.
describe("the set-up", () => {
  function open(secure, flags, changes) {
    const files = { tlsCert: "server.crt", tlsKey: "server.key", clientCa: "ca.crt", policy: "policy.yaml" };
    const given = Object.fromEntries(flags.map((flag) => [flag, secure.path(files[flag])]));
    return () => openSecurity({ ...DEFAULT_CONFIG, ...given, ...changes }, pino({ enabled: false })).stop();
  }

  test.for(["0.0.0.0:0", ":0", "[::]:0", "localhost.invalid:0"])(
    "needs TLS and a policy for %s, or --insecure",
    (address, { secure }) => {
      for (const where of [{ listen: address }, { httpListen: address }]) {
        for (const flags of [[], ["tlsCert", "tlsKey"], ["policy"]]) {
          expect(open(secure, flags, where)).toThrow(`${address} is not a loopback address`);
          expect(open(secure, flags, { ...where, insecure: true })).not.toThrow();
        }
        expect(open(secure, ["tlsCert", "tlsKey", "policy"], where)).not.toThrow();
      }
    },
  );

  test("is refused if it is less safe than it looks", ({ secure }) => {
    expect(open(secure, ["tlsCert"], {})).toThrow("go together");
    expect(open(secure, ["tlsCert", "tlsKey", "clientCa"], {})).toThrow("checks nobody");
    expect(open(secure, [], { policy: "" })).toThrow("must not be empty");
  });
});

test("without --client-ca, no certificate proves anything and tokens still do", async () => {
  const berth = await startSecure({}, { clientCa: undefined });
  expect(await check(berth.admin)).toBe("UNAUTHENTICATED");
  expect(await check(berth.connect({ token: "secret-admin" }))).toBe("OK");
});
