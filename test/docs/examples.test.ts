import { expect } from "vitest";
import { test } from "../support/berth.js";
import { hostOf } from "../support/driver.js";
import { shell } from "./pages.js";

test("the example controller creates the workers that are missing", async ({ berth }) => {
  await berth.worker("w1");
  expect(await shell(berth, "node examples/controller.mjs w1 w2")).toEqual({
    code: 0,
    output: "w1 exists\nw2 created\n",
  });
  expect((await berth.getWorker("w2")).workerPool).toBe("example");
});

test("the example controller names a refusal in one line, and carries on", async ({ berth }) => {
  expect(await shell(berth, "node examples/controller.mjs Bad_Name w1")).toEqual({
    code: 1,
    output: expect.stringMatching(/^Bad_Name: \[invalid_argument\] .*DNS label.*\nw1 created\n$/),
  });
});

test("the example agent makes its worker take actors", async ({ berth }) => {
  await berth.worker("w1");
  expect(await shell(berth, "node examples/agent.mjs w1 microvm")).toEqual({
    code: 0,
    output: "w1 is of class microvm\n",
  });
  await berth.template("web", { sandboxClass: "microvm", cpu: "1" });
  expect(hostOf(await berth.runningActor("a1"))).toBe("w1");
});

test("the example agent fails on a worker of another class", async ({ berth }) => {
  await berth.registeredWorker("w1", { sandboxClass: "gvisor" });
  expect(await shell(berth, "node examples/agent.mjs w1 microvm")).toEqual({
    code: 1,
    output: expect.stringMatching(/^\[failed_precondition\] .*gvisor.*microvm.*\n$/),
  });
});
