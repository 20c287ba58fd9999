import { expect, test } from "vitest";
import { RecoveryService } from "../../src/index.js";
import { standIn } from "../client/stand-in.js";
import { runCli } from "./run-cli.js";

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
