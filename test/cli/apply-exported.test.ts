import { expect, onTestFinished } from "vitest";
import { SHARED_SNAPSHOTS, SNAPSHOT_STREAMS } from "../../src/model/features.js";
import { startBerth } from "../support/berth.js";
import { claim, createPool, members, poolWith } from "../support/capacity.js";
import { createDatabase } from "../support/database.js";
import { stateOf } from "../support/driver.js";
import { applied, directoryWith } from "./apply-support.js";
import { runCli, test } from "./run-cli.js";

const EXPORTED = ["actors", "warmpools", "workers", "templates", "quotas", "atespaces"];

/** What each object asks for, leaving out those that the server makes itself. */
async function specsOn(cli) {
  const lists = await Promise.all(
    EXPORTED.map(async (kind) => Object.values(JSON.parse((await cli(`get ${kind} -A -o json`)).stdout))[0]),
  );
  return (lists as { metadata; status }[][]).map((objects) =>
    objects
      .filter(({ status }) => !status?.buildsGolden && (!status?.warmPool || status.claimId))
      .map(({ metadata: { atespace, name }, status, ...spec }) => ({
        atespace,
        name,
        spec,
        rules: status?.egressPolicy?.rules,
      })),
  );
}

/** Directories that hold all of a server's objects, each in one of the forms that `get` prints. */
async function exportsOf(cli) {
  const exported = async (line: string) => (await cli(`get ${line}`)).stdout;
  const jsonLists: Record<string, string> = {};
  let [yamlLists, singleObjects] = ["", ""];
  for (const kind of EXPORTED) {
    const json = await exported(`${kind} -A -o json`);
    jsonLists[`${kind}.json`] = json;
    yamlLists += await exported(`${kind} -A -o yaml`);
    for (const { metadata } of Object.values<{ metadata }[]>(JSON.parse(json))[0])
      singleObjects += `---\n${await exported(`${kind} ${metadata.name} -a ${metadata.atespace ?? "default"} -o yaml`)}`;
  }
  return [jsonLists, { "lists.yaml": yamlLists }, { "objects.yaml": singleObjects }].map(directoryWith);
}

test("each form of export gives an empty server the same objects, and then changes nothing", async ({
  berth,
  cli,
}) => {
  await applied(berth, cli);
  await cli("scale warmpool p -a team --size 0");
  const agent = await berth.agent("w1", { actors: 8, features: [SNAPSHOT_STREAMS, SHARED_SNAPSHOTS] });
  await berth.runnableTemplate();
  await createPool(berth, 2);
  await poolWith(berth, { ready: 2 });
  const claimed = await claim(berth, "c1");
  await expect.poll(async () => (await members(berth)).map(stateOf)).toEqual(["RUNNING", "RUNNING"]);
  agent.hold();
  await cli("create template gold --sandbox-class gvisor --image web --golden");
  await expect.poll(async () => (await cli("get actors")).stdout).toContain("golden-");

  const specs = await specsOn(cli);
  for (const directory of await exportsOf(cli)) {
    const apply = ["apply", "-f", directory];
    const database = await createDatabase();
    onTestFinished(() => database.drop());
    const empty = await startBerth({ db: database.location });
    const onEmpty = (line) => runCli(line, { env: { BERTH_SERVER: empty.grpcAddress } });
    const first = await onEmpty(apply);
    expect(first).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`actor ${claimed.name} created`),
    });
    expect(first.stdout.match(/skipped: .*/g)!.sort()).toEqual([
      "skipped: it builds a golden snapshot",
      ...Array(2).fill("skipped: it is a member of a warm pool"),
    ]);
    expect(await specsOn(onEmpty)).toEqual(specs);
    expect((await empty.control.listActors({})).actors).toHaveLength(2);

    // The new pools and the golden template each write once that no worker has registered.
    await poolWith(empty, { Filled: "FALSE NoMatchingWorker" });
    await expect.poll(async () => (await onEmpty("get warmpool p -a team")).stdout).toContain("Filled");
    await expect
      .poll(async () => (await onEmpty("get template gold -o wide")).stdout)
      .toContain("NO_MATCHING_WORKER");
    for (const again of [await empty.withoutWrites(() => onEmpty(apply)), await cli(apply)])
      expect([again.code, again.stdout.match(/ (created|changed)/g)]).toEqual([0, null]);
  }
});
