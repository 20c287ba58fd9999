import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import manifest from "../../package.json" with { type: "json" };
import { test } from "../support/berth.js";

const BIN = fileURLToPath(new URL(`../../${manifest.bin.berth}`, import.meta.url));

function start(args: string[], server = "none") {
  return spawn(process.execPath, [BIN, ...args], { env: { BERTH_SERVER: server } });
}

async function ending(child: ReturnType<typeof start>) {
  const [[code], stderr] = await Promise.all([once(child, "close"), text(child.stderr)]);
  return { code, stderr };
}

test("a refusal exits 1 with one line", async ({ berth }) => {
  expect(await ending(start(["resume", "actor", "a1"], berth.grpcAddress))).toEqual({
    code: 1,
    stderr: expect.stringMatching(/^error: .*a1.*\n$/),
  });
});

test("a reader that leaves early causes no complaint, and no work is dropped", async ({ berth }) => {
  const child = start(["create", "workers", "-f", "-"], berth.grpcAddress);
  child.stdout.destroy();
  child.stdin.end("[{metadata: {name: w1}}, {metadata: {name: w2}}, {metadata: {name: w3}}]");
  expect(await ending(child)).toEqual({ code: 0, stderr: "" });
  expect((await berth.control.listWorkers({})).workers).toHaveLength(3);
});
