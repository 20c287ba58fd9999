import { spawn } from "node:child_process";
import { expect, onTestFinished, test, vi } from "vitest";
import { ProcessScanner } from "../../src/agent/drivers/process/process-scanner.js";
import { processRow } from "../../src/agent/host/process-table.js";
import { WorkQueue } from "../../src/agent/host/work-queue.js";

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

test("a task that is called off while it waits never runs, and one that runs keeps its place until it ends", async () => {
  const queue = new WorkQueue(1);
  const ran: string[] = [];
  const abort = new AbortController();
  const advanced = vi.fn();
  let running!: { advance: () => void; fail: (error: Error) => void };
  const first = queue.run(
    { signal: abort.signal },
    (advance) => new Promise((_, fail) => (running = { advance, fail })),
  );
  const second = queue.run({ signal: abort.signal }, async () => ran.push("second"));
  const third = queue.run({ signal: new AbortController().signal, advanced }, async () => ran.push("third"));
  abort.abort(new Error("called off"));
  await expect(second).rejects.toThrow("called off");
  running.advance();
  expect([ran, advanced.mock.calls.length]).toEqual([[], 1]);
  running.fail(new Error("cleaned up"));
  await expect(first).rejects.toThrow("cleaned up");
  await third;
  expect(ran).toEqual(["third"]);
});
