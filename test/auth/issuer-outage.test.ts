import { expect, onTestFinished, test, vi } from "vitest";
import { ActorState } from "../../src/index.js";
import { startBerth } from "../support/berth.js";
import { outcome } from "../support/refusals.js";
import { prepareSecure, startSecure } from "../support/secure-berth.js";

const MINUTE_MS = 60_000;

test("an issuer's last good keys serve for six hours of its outage, and no longer", async () => {
  const berth = await startSecure();
  const call = async (claims = {}) => {
    const token = await berth.issuer.sign({ sub: "admin", ...claims });
    return outcome(berth.connect({ token }).control.listAtespaces({}));
  };
  let skippedMs = 0;
  for (const clock of [Date, performance]) {
    const now = clock.now.bind(clock);
    const spy = vi.spyOn(clock, "now").mockImplementation(() => now() + skippedMs);
    onTestFinished(() => spy.mockRestore());
  }
  const expired = () => ({ exp: Math.floor(Date.now() / 1000) - 60 });
  expect([await call(), await call(expired())]).toEqual(["OK", "UNAUTHENTICATED"]);

  const { documents } = berth.issuer;
  berth.issuer.documents = {};
  for (skippedMs of [11 * MINUTE_MS, 359 * MINUTE_MS])
    expect([await call(), await call(expired())]).toEqual(["OK", "ISSUER_UNAVAILABLE"]);
  skippedMs = 361 * MINUTE_MS;
  expect(await call()).toBe("ISSUER_UNAVAILABLE");
  berth.issuer.documents = documents;
  skippedMs += MINUTE_MS;
  expect(await call()).toBe("OK");
});

test("while one replica locks agents out no replica ends a grace period, and a bad token holds none open", async () => {
  const workerGraceMs = 1500;
  const blind = await prepareSecure();
  const { documents } = blind.issuer;
  blind.issuer.documents = {};
  await blind.start({ workerGraceMs });
  const other = await startBerth({ db: blind.path("berth.db"), workerGraceMs });
  const agent = await other.agent("w1");
  await other.runnableTemplate();
  await other.runningActor("a1");
  const state = async () => ActorState[(await other.getActor("a1")).status.state];

  const forged = `${await blind.issuer.podToken("any")}x`;
  const caller = blind.connect({ token: forged });
  expect(await outcome(caller.attach("w1"))).toBe("ISSUER_UNAVAILABLE");
  await other.disconnect(agent);
  const untilMs = performance.now() + 2 * workerGraceMs;
  await expect
    .poll(
      async () =>
        (await outcome(caller.attach("w1"))) !== "ISSUER_UNAVAILABLE" || performance.now() > untilMs,
    )
    .toBe(true);
  expect(await state()).toBe("RUNNING");

  blind.issuer.documents = documents;
  await expect
    .poll(async () => [await outcome(caller.attach("w1")), await state()])
    .toEqual(["UNAUTHENTICATED", "CRASHED"]);
});
