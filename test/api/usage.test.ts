import { timestampFromMs } from "@bufbuild/protobuf/wkt";
import { expect, onTestFinished, vi } from "vitest";
import { type Berth, startBerth, test } from "../support/berth.js";
import { resize } from "../support/capacity.js";
import { STORE } from "../support/database.js";
import { names } from "../support/driver.js";
import { setQuota } from "../support/quotas.js";

const NOON = Date.UTC(2030, 0, 1, 12);
const at = (minutes: number) => NOON + 60_000 * minutes;

async function usage(berth: Berth, sinceMinutes?: number) {
  const since = sinceMinutes === undefined ? undefined : timestampFromMs(at(sinceMinutes));
  const { usage } = await berth.client.usage.getUsage({ since });
  return usage.map(({ atespace, actorSeconds, resourceSeconds }) => [
    atespace,
    actorSeconds / 60,
    resourceSeconds.cpu / 60,
  ]);
}

test("the totals are exact from the start of any hour, across restarts and replicas", async ({
  berth,
  database,
}) => {
  vi.useFakeTimers({ toFake: ["Date"], now: at(10) });
  onTestFinished(() => void vi.useRealTimers());
  const other = STORE === "postgres" ? await startBerth({ db: database.location }) : berth;
  await berth.registeredWorker("w1", { cpu: "8" });
  await berth.template("web", { cpu: "500m" });
  await berth.atespace("team");
  await berth.runningActor("a1");
  vi.setSystemTime(at(30));
  await resize(other, "a1", { cpu: "2" });
  await berth.stop();

  vi.setSystemTime(at(200));
  await berth.restart();
  await berth.runningActor("team/b1");
  await other.suspend("a1");
  vi.setSystemTime(at(310));
  for (const replica of [berth, other]) {
    expect(await usage(replica)).toEqual([
      ["default", 190, 10 + 340],
      ["team", 110, 55],
    ]);
    expect(await usage(replica, 125)).toEqual([
      ["default", 80, 160],
      ["team", 110, 55],
    ]);
    expect(await usage(replica, 240)).toEqual([
      ["default", 0, 0],
      ["team", 70, 35],
    ]);
  }

  // A replica whose clock is behind takes nothing away.
  vi.setSystemTime(at(199));
  await berth.resume("a1");
  expect((await usage(berth))[0]).toEqual(["default", 190, 350]);
});

test("usage comes in pages, and outlives its atespace", async ({ berth }) => {
  await berth.registeredWorker("w1");
  await berth.template();
  for (const name of names("t", 3)) await berth.atespace(name).then(() => berth.runningActor(`${name}/a1`));
  await berth.deleteActor("t0/a1", { anyState: true });
  await berth.control.deleteAtespace({ atespace: { name: "t0" } });
  const first = await berth.client.usage.getUsage({ options: { pageSize: 2 } });
  const rest = await berth.client.usage.getUsage({ options: { pageToken: first.nextPageToken } });
  expect([...first.usage, ...rest.usage].map(({ atespace }) => atespace)).toEqual(names("t", 3));
  expect(rest.nextPageToken).toBe("");
});

test("metrics name only the busiest atespaces, and add up the rest", async ({ berth }) => {
  await berth.restart({ metricsAtespaces: 1 });
  await berth.registeredWorker("w1");
  await berth.template();
  for (const name of ["b", "c"]) await berth.atespace(name);
  for (const path of ["a1", "b/a1", "c/a1", "c/a2"]) await berth.runningActor(path);
  await setQuota(berth, "c", { running: 5 });
  expect(
    (await (await berth.fetch("/metrics")).text()).match(/^berth_atespace_resources.*"running".*/gm),
  ).toEqual([
    'berth_atespace_resources{atespace="c",resource="running",state="used"} 2',
    'berth_atespace_resources{atespace="c",resource="running",state="quota"} 5',
    'berth_atespace_resources{atespace="_other",resource="running",state="used"} 2',
  ]);
});
