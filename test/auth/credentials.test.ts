import { generateKeyPair, UnsecuredJWT } from "jose";
import { describe, expect, onTestFinished, vi } from "vitest";
import { createAuthority, HOUR_MS } from "../support/authority.js";
import { outcome, refusal } from "../support/refusals.js";
import { authority, PORTS, prepareSecure, sha256, startSecure, test, user } from "../support/secure-berth.js";

const ADMIN = user("admin");
const sub = "admin";
const seconds = (fromNow) => Math.floor(Date.now() / 1000) + fromNow;
const check = (caller) => caller.control.listWorkers({});
const jwt =
  (claims) =>
  async ({ issuer }) => ({ token: await issuer.sign({ sub, ...claims() }) });

/** Moves a clock on for the rest of the test. It keeps running. */
function skip(clock: { now(): number }, ms: number) {
  const now = clock.now.bind(clock);
  const spy = vi.spyOn(clock, "now").mockImplementation(() => now() + ms);
  onTestFinished(() => spy.mockRestore());
}

/** Each is an admin's credential but for one fault, which the refusal names. */
const SPOILT = {
  "no credentials": [() => ({}), /no credentials/],
  "an expired certificate": [() => authority.client(ADMIN, { from: -2, until: -1 }), /EXPIRED/],
  "a certificate of tomorrow": [() => authority.client(ADMIN, { from: 1 }), /NOT_YET_VALID/],
  "a foreign certificate": [async () => (await createAuthority("foreign")).client(ADMIN), /not valid here/],
  "a certificate from a namesake authority": [
    async () => (await createAuthority("trusted")).client(ADMIN),
    /not valid here/,
  ],
  "a certificate with no URI": [() => authority.client([]), /exactly one URI/],
  "a certificate with two URIs": [() => authority.client([ADMIN, user("viewer")]), /exactly one URI/],
  "a certificate with a comma in its URI": [() => authority.client(`${ADMIN}, DNS:x`), /exactly one URI/],
  "a certificate with a token's name": [() => authority.client("token:admin"), /exactly one URI/],
  "a bad token over a good certificate": [
    async () => ({ ...(await authority.client(ADMIN)), token: "x" }),
    /token/,
  ],
  "an unknown token": [() => ({ token: "secret-other" }), /not one that the policy knows/],
  "a token's stored hash": [() => ({ token: sha256("secret-admin") }), /not one that the policy knows/],
  "another scheme": [() => ({ authorization: "Basic secret-admin" }), /must be Bearer/],
  "the wrong issuer": [
    async ({ issuer }) => ({ token: await issuer.sign({ sub, iss: `${issuer.url}/other` }) }),
    /issuer/,
  ],
  "the wrong audience": [jwt(() => ({ aud: "other" })), /"aud"/],
  "no audience": [jwt(() => ({ aud: undefined })), /"aud"/],
  "no expiry": [jwt(() => ({ exp: undefined })), /"exp"/],
  "an expired token": [jwt(() => ({ exp: seconds(-1) })), /expired/],
  "a token of tomorrow": [jwt(() => ({ nbf: seconds(1800) })), /"nbf"/],
  "a subject that is not text": [jwt(() => ({ sub: ["admin"] })), /"sub"/],
  "another key's signature": [
    async ({ issuer }) => ({
      token: await issuer.sign({ sub }, "ES256", (await generateKeyPair("ES256")).privateKey),
    }),
    /signature/,
  ],
  "the algorithm HS256": [
    async ({ issuer }) => ({
      token: await issuer.sign({ sub }, "HS256", Buffer.from(JSON.stringify(issuer.documents["/keys"]))),
    }),
    /"alg"/,
  ],
  "the algorithm none": [
    ({ issuer }) => ({
      token: new UnsecuredJWT({ sub, iss: issuer.url, aud: "berth", exp: seconds(3600) }).encode(),
    }),
    /"alg"/,
  ],
};

describe.for(PORTS)("on the %s port", (port) => {
  test("a certificate, a JWT and a static token each prove who the caller is", async ({ secure }) => {
    const all = [
      await authority.client(ADMIN),
      { token: await secure.issuer.sign({ sub }) },
      { token: "secret-admin" },
    ];
    for (const each of all) expect(await outcome(check(secure.connect(each, port)))).toBe("OK");
    const both = secure.connect({ ...all[0], token: "secret-viewer" }, port);
    expect((await refusal(check(both))).message).toContain("token:viewer lacks the role controller");
  });

  test.for(Object.entries(SPOILT))("%s: UNAUTHENTICATED", async ([, [make, why]], { secure }) => {
    const { code, message } = await refusal(check(secure.connect(await make(secure), port)));
    expect([code, message]).toEqual(["Unauthenticated", expect.stringMatching(why)]);
  });
});

test("a stream ends when its credential expires, and its connection is served no more", async () => {
  const expires = new Date(Date.now() + HOUR_MS).toISOString();
  const berth = await startSecure({ tokens: [{ name: "admin", sha256: sha256("secret-admin"), expires }] });
  const all = [
    await authority.client(ADMIN, { until: 1 }),
    { token: await berth.issuer.sign({ sub }) },
    { token: "secret-admin" },
  ];
  const callers = PORTS.flatMap((port) => all.map((each) => berth.connect(each, port)));
  await berth.admin.control.createWorker({ worker: { metadata: { name: "w1" }, nodeName: "a" } });
  const agent = berth.connect(await authority.client("spiffe://berth/node/a", { until: 1 }));
  const streams = await Promise.all([agent.attach("w1"), ...callers.map((caller) => caller.watchActors())]);
  const lasting = await berth.admin.watchActors();

  skip(Date, 2 * HOUR_MS);
  for (const call of [...streams.map(({ ended }) => ended), ...callers.map(check)].map(refusal))
    expect(await call).toMatchObject({
      code: "Unauthenticated",
      message: expect.stringContaining("has expired"),
    });
  await berth.admin.template();
  await berth.admin.actor("a1");
  await expect.poll(() => lasting.seen.at(-1).actor?.metadata.name).toBe("a1");
});

describe("an issuer", () => {
  const tryToken = async (berth, token?) =>
    outcome(check(berth.connect({ token: token ?? (await berth.issuer.sign({ sub })) })));
  async function startTrusting(changes) {
    const berth = await prepareSecure();
    berth.write({
      "policy.yaml": berth.policy({ issuers: [berth.trust(changes(berth.issuer))] }),
      "keys.json": JSON.stringify(berth.issuer.documents["/keys"]),
      "own.token": "secret-own\n",
    });
    return berth.start();
  }

  test("is asked at its jwks_uri, with the server's own token, once for many calls", async () => {
    const berth = await startTrusting(({ url }) => ({ jwks_uri: `${url}/keys`, token_file: "own.token" }));
    expect(await Promise.all([1, 2, 3].map(() => tryToken(berth)))).toEqual(["OK", "OK", "OK"]);
    expect(berth.issuer.requests).toEqual([{ url: "/keys", authorization: "Bearer secret-own" }]);
  });

  test("whose keys are in a file is never asked, and a change of the file withdraws a key", async () => {
    const berth = await startTrusting(() => ({ jwks_file: "keys.json" }));
    const old = await berth.issuer.sign({ sub });
    expect(await tryToken(berth, old)).toBe("OK");
    await berth.issuer.rotate();
    await berth.reload({ "keys.json": JSON.stringify(berth.issuer.documents["/keys"]) });
    expect([await tryToken(berth, old), await tryToken(berth)]).toEqual(["UNAUTHENTICATED", "OK"]);
    expect(berth.issuer.requests).toEqual([]);
  });

  test("is held to the algorithms that the policy names", async () => {
    expect(await tryToken(await startTrusting(() => ({ algorithms: "RS256" })))).toBe("UNAUTHENTICATED");
  });

  test("may rotate its key, and tokens of the old one stop working within minutes", async () => {
    const berth = await startSecure();
    const old = await berth.issuer.sign({ sub });
    expect(await tryToken(berth, old)).toBe("OK");
    await berth.issuer.rotate();
    skip(Date, 6 * 60_000);
    skip(performance, 6 * 60_000);
    expect([await tryToken(berth), await tryToken(berth, old)]).toEqual(["OK", "UNAUTHENTICATED"]);
  });

  const DISCOVERY = "/.well-known/openid-configuration";
  test.for([
    ["answers 503", () => ({ "/keys": undefined }), /answered 503/],
    ["serves no key set", () => ({ "/keys": { error: "busy" } }), /key set/i],
    [
      "names another issuer",
      (url) => ({ [DISCOVERY]: { issuer: "other", jwks_uri: `${url}/keys` } }),
      /same issuer/,
    ],
  ])("that %s makes its tokens retryable, and no other caller waits", async ([, spoil, why]) => {
    const berth = await startSecure();
    const { documents, url } = berth.issuer;
    berth.issuer.documents = { ...documents, ...spoil(url) };
    const caller = berth.connect({ token: await berth.issuer.sign({ sub }) });
    expect(await refusal(check(caller))).toMatchObject({ code: "Unavailable", reason: "ISSUER_UNAVAILABLE" });
    expect(berth.logs.at(-1).detail).toMatch(why);
    expect(await tryToken(berth, "secret-admin")).toBe("OK");
    berth.issuer.documents = documents;
    skip(performance, 3000);
    expect(await outcome(check(caller))).toBe("OK");
  });

  test("whose certificate is not trusted gives no keys", async () => {
    expect(await tryToken(await startTrusting(() => ({ ca_file: undefined })))).toBe("ISSUER_UNAVAILABLE");
  });

  test("that is down costs nothing while its keys are known, even across a change of the policy", async () => {
    const berth = await startSecure();
    const watch = await berth.connect({ token: await berth.issuer.sign({ sub }) }).watchActors();
    berth.issuer.documents = {};
    await berth.setPolicy({ tokens: [] });
    expect(await tryToken(berth)).toBe("OK");
    await berth.admin.template();
    await berth.admin.actor("a1");
    await expect.poll(() => watch.seen.at(-1).actor?.metadata.name).toBe("a1");

    await berth.setPolicy({ issuers: [berth.trust({ jwks_uri: `${berth.issuer.url}/moved` })] });
    expect(await outcome(watch.ended)).toBe("ISSUER_UNAVAILABLE");
  });
});
