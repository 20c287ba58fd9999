import { expect } from "vitest";
import { Code, ConnectError, Control, FleetService } from "../../src/index.js";
import { standIn } from "../client/stand-in.js";
import { runCli, test } from "./run-cli.js";

/** Wrong usage in itself, so that no test here can reach a server by mistake. */
const env = { BERTH_SERVER: "none" };

test.for([
  ["gte workers", "Did you mean get?"],
  ["get", "missing required argument 'kind'. See 'berth get --help'."],
  ["get pods", "Use worker, actor, template, warmpool, tag, secret, quota or atespace."],
  ["get workers --ouput json", "Did you mean --output?"],
  ["get workers -o xml", "table, wide, json, yaml"],
  ["get workers -l a=b=c", "terms such as zone=a"],
  ["get templates -l a=b", "templates have no labels"],
  ["get actors -A -a team", "cannot be used with"],
  ["get actors a1 -A", "use -a ATESPACE"],
  ["get atespaces --sandbox-class gvisor", "atespaces have no class"],
  ["get workers", "BERTH_SERVER 'none' is invalid. A server address is HOST:PORT"],
  ["get workers --server localhost", "--server 'localhost' is invalid"],
  ["get templates --watch", "only workers and actors can be watched"],
  ["wait actor a1", "--for"],
  ["wait actor a1 --for registered", "use --for ready, suspended or deleted"],
  ["wait worker w1 --for ready", "use --for registered"],
  ["wait actor a1 --for ready --timeout 0", "above zero"],
  ["resume actor a1 --timeout forever", "such as 30s"],
  ["revert actor a1 --no-wait", "unknown option"],
  ["resume worker w1", "Use actor."],
  ["delete workers", "missing required argument 'name'"],
  ["recover actor a1 --empty --without-memory", "cannot be used with"],
  ["delete worker w1 --any-state", "for actors only"],
  ["create -f web.yaml", "say what to create"],
  ["create worker", "give a name"],
  ["create worker w1 w2", "too many arguments"],
  ["create worker w1 --sandbox-class gvisor", "unknown option"],
  ["create worker w1 --label zone", "Write KEY=VALUE"],
  ["create worker w1 --label a=1 --label a=2", "Give a only once"],
  ["create worker w1 -f -", "leave out 'w1'"],
  ["create worker -f - --pool gpu", "cannot be used with"],
  ["create template web", "give --sandbox-class"],
  ["create template web --sandbox-class gvisor --memory 1GB", "such as 512Mi"],
  ["create actor a1", "give --template"],
  ["register worker w1 --actors 1", "--sandbox-class"],
  ["register worker w1 --sandbox-class gvisor --actors 1.5", "whole number"],
  ["register worker w1 --sandbox-class gvisor --actors 1 --cpu 0", "above zero"],
  ["resume actor a1 --queue --timeout 61m", "at most 1h"],
  ["resize actor a1", "give --cpu, --memory or both"],
  ["resize actor a1 --cpu 0", "above zero"],
  ["resize actor a1 --gpu 1", "unknown option"],
  ["create warmpool p --template web", "give --size"],
  ["scale warmpool p --size -1", "whole number"],
  ["claim p", "--id"],
  ["taint worker w1", "missing required argument 'taint'"],
  ["taint worker w1 =a", "Write KEY or KEY=VALUE"],
  ["taint worker w1 gpu=a=b", "A value is"],
  ["taint worker w1 gpu=a:NoExecute", "The only effect is NoSchedule"],
  ["taint worker w1 gpu=a gpu-", "Give gpu only once"],
  ["create worker w1 --taint gpu-", "Write KEY or KEY=VALUE"],
  ["create template web --sandbox-class gvisor --toleration gpu,", "Write KEY or KEY=VALUE"],
  ["drain worker w1 --dry-run", "need --evacuate"],
  ["drain worker w1 --timeout 1m", "need --evacuate"],
  ["drain workers w1 w2 --evacuate", "takes one worker"],
  ["drain worker w1 --evacuate --timeout 25h", "at most 24h"],
  ["get \u001b[2J\n", "\\u001b[2J\\n"],
])("berth %j is wrong usage, told in one line", async ([line, expected]) => {
  const result = await runCli(line, { env });
  expect(result).toEqual({ code: 2, stdout: "", stderr: expect.stringMatching(/^error: .+\n$/) });
  expect(result.stderr).toContain(expected);
});

test("--server wins over BERTH_SERVER, before or after the verb", async ({ berth }) => {
  expect((await runCli(`--server ${berth.grpcAddress} check`, { env })).code).toBe(0);
  expect((await runCli(`check --server ${berth.grpcAddress}`, { env })).code).toBe(0);
});

test("an unreachable server gets one line, however many names were given", async ({ berth, cli }) => {
  await berth.stop();
  expect(await cli("delete workers w1 w2")).toEqual({
    code: 1,
    stdout: "",
    stderr: `error: cannot reach ${berth.grpcAddress} (connection refused). Start a server with 'berth serve', or name one with --server or BERTH_SERVER.\n`,
  });
});

test("the HTTP port is told from the gRPC port", async ({ berth, cli }) => {
  expect(await cli(`get workers --server ${berth.httpAddress}`)).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/^error: .*not its HTTP port\.\n$/),
  });
});

test("a server's text cannot drive the terminal", async () => {
  const text = "a\u001b[2J\nb\u202e";
  const server = await standIn((router) =>
    router.service(Control, {
      listWorkers: () => ({ workers: [{ metadata: { name: text } }] }),
      getWorker: () => Promise.reject(new ConnectError(text, Code.Internal)),
    }),
  );
  expect((await runCli(`get workers --server ${server}`)).stdout).toContain("a\\u001b[2J\\nb\\u202e");
  expect((await runCli(`get worker w1 --server ${server}`)).stderr).toContain("a\\u001b[2J\\nb\\u202e");
});

test("check exits 1 on a discrepancy, in every format", async () => {
  const server = await standIn((router) =>
    router.rpc(FleetService.method.checkLedger, () => ({
      discrepancies: [{ subject: "worker w1", message: "is overbooked" }],
      totalDiscrepancies: 2n,
    })),
  );
  expect(await runCli(`check --server ${server}`)).toEqual({
    code: 1,
    stdout: "worker w1: is overbooked\n",
    stderr: expect.stringContaining("2 discrepancies"),
  });
  const { code, stdout } = await runCli(`check -o json --server ${server}`);
  expect([code, JSON.parse(stdout).totalDiscrepancies]).toEqual([1, "2"]);
});
