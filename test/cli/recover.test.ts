import { expect } from "vitest";
import { RecoveryService, SandboxPhase, SnapshotFidelity } from "../../src/index.js";
import { standIn } from "../client/stand-in.js";
import { runCli, test } from "./run-cli.js";

test.for([
  ["", {}],
  ["--without-memory --allow-older", { withoutMemory: true, allowOlder: true }],
  ["--empty", { empty: true }],
])("recover sends the flags '%s' and no others", async ([flags, fields]) => {
  const requests: object[] = [];
  const server = await standIn((router) =>
    router.service(RecoveryService, { recoverActor: (request) => (requests.push(request), {}) }),
  );
  expect((await runCli(`recover actor a1 ${flags} --server ${server}`)).code).toBe(0);
  expect(requests).toMatchObject([{ withoutMemory: false, allowOlder: false, empty: false, ...fields }]);
});

test("--without-memory warns of the loss, and the next start restores only the volumes", async ({
  berth,
  cli,
}) => {
  await berth.runnableTemplate();
  const agent = await berth.agent("w");
  await berth.runningActor("a");
  const [{ uuid, fidelity }] = (await berth.suspend("a")).status!.snapshots;
  expect(fidelity).toBe(SnapshotFidelity.MEMORY);
  agent.script.RUNNING = ({ restore }) =>
    restore!.fidelity === SnapshotFidelity.MEMORY
      ? { phase: SandboxPhase.FAILED, reason: "RestoreFailed" }
      : {};
  await expect(berth.resume("a")).rejects.toThrow("RestoreFailed");

  expect(await cli("recover actor a --without-memory")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining("recovered on its last snapshot"),
    stderr: expect.stringMatching(/^warning: actor a: .*told to leave the memory out/),
  });
  await berth.resume("a");
  expect((await agent.sandboxOf("a")).restore).toMatchObject({ uuid, fidelity: SnapshotFidelity.VOLUMES });
});
