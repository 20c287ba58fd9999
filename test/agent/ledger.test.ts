import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { runCli } from "../cli/run-cli.js";
import { COUNTER, test } from "./support.js";

test("a server on the wrong database costs no actor and no file, and a restored backup is the right one", async ({
  berth,
  database,
  host,
}) => {
  const agent = await host.agent("w1");
  for (const name of ["running", "paused"]) {
    await host.actor(name, COUNTER);
    await berth.resume(name);
    await host.count(name);
  }
  const [{ uuid }] = (await berth.pause("paused")).status!.snapshots;
  const [backup, wrong, restored] = ["backup", "wrong.db", "restored.db"].map((name) =>
    join(host.directory, name),
  );
  expect((await runCli(`store backup ${backup} --db ${database.location}`)).code).toBe(0);
  expect((await runCli(`store restore ${backup} --db ${restored}`)).code).toBe(0);

  await berth.restartInPlace({ db: wrong });
  await expect.poll(agent.log).toContain(`remove ${join(host.directory, "w1")} and start it again`);
  await berth.restartInPlace({ db: restored });
  await berth.workerWith("w1", { Connected: "TRUE Attached" });
  expect(await host.count("running")).toBe(2);

  await agent.stop();
  await berth.restartInPlace({ db: wrong });
  const restarted = await host.agent("w1", "not in this server's database");
  expect((await berth.control.listWorkers({})).workers).toEqual([]);
  expect(host.list("w1", "paused")).toEqual([uuid]);

  await berth.restartInPlace({ db: restored });
  await expect.poll(restarted.log).toContain("registered");
  await berth.resume("paused");
  expect(await host.count("paused")).toBe(2);
  await expect.poll(restarted.log).toContain(`removed local snapshot ${uuid}`);
  await berth.restartInPlace({ db: database.location });
});

test("an agent that knows its ledger still creates its worker there", async ({ berth, host }) => {
  await (await host.agent("w1")).stop();
  await berth.control.deleteWorker({ worker: { name: "w1" } });
  expect((await host.agent("w1")).log()).toContain("created worker w1");
});

test("a damaged record of the ledger stops the start", async ({ host }) => {
  await (await host.agent("w1")).stop();
  writeFileSync(join(host.directory, "w1", "ledger"), "");
  await expect(host.agent("w1")).rejects.toThrow("holds no ledger id");
});
