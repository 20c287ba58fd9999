import { spawn } from "node:child_process";
import { expect, onTestFinished, test } from "vitest";
import { ProcessScanner } from "../../src/agent/drivers/process/process-scanner.js";
import { processRow } from "../../src/agent/host/process-table.js";
import { Turns } from "../../src/agent/host/turns.js";

function marked(value: string) {
  const child = spawn("sleep", ["600"], { env: { PATH: process.env.PATH, MARK: value } });
  onTestFinished(() => void child.kill());
  return processRow(child.pid!)!;
}

test("those who ask together share one scan, and each sees what started before it asked", async () => {
  const scanner = new ProcessScanner("MARK");
  const find = async ({ pid, startTicks }) => (await scanner.scan(startTicks)).find((row) => row.pid === pid);
  const first = marked("a");
  await expect.poll(() => find(first)).toMatchObject({ markers: ["a"] });
  const [one, other] = await Promise.all([find(first), find(first)]);
  expect(one).toBe(other);

  const underWay = find(first);
  await new Promise((resolve) => setImmediate(() => setImmediate(resolve)));
  const second = marked("b");
  expect(await find(second)).toMatchObject({ pid: second.pid });
  expect((await underWay)!.markers).toBe(one!.markers);
});

test("tasks take turns, and one that is called off while it waits never runs", async () => {
  const turns = new Turns(1);
  const ran: string[] = [];
  const abort = new AbortController();
  let fail!: (error: Error) => void;
  const first = turns.take(() => new Promise((_, reject) => (fail = reject)));
  const second = turns.take(async () => ran.push("second"), abort.signal);
  const third = turns.take(async () => ran.push("third"));
  abort.abort(new Error("called off"));
  await expect(second).rejects.toThrow("called off");
  expect(ran).toEqual([]);
  fail(new Error("failed"));
  await expect(first).rejects.toThrow("failed");
  await third;
  expect(ran).toEqual(["third"]);
});
