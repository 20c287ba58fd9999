import { expect } from "vitest";
import { test } from "../support/berth.js";
import { hostOf } from "../support/driver.js";
import { codeBlock, shell } from "./pages.js";

test("the README's walk-through prints what the README shows", async ({ berth }) => {
  const transcript = codeBlock("README.md", "console");
  const script = transcript
    .split("\n")
    .filter((line) => line.startsWith("$ "))
    .map((line) => `cat <<'PROMPT'\n${line}\nPROMPT\n${line.slice(2)}`);

  expect(await shell(berth, script.join("\n"))).toEqual({ code: 0, output: transcript });
  expect(hostOf(await berth.getActor("a1"))).toBe("w1");
  expect((await berth.getWorker("w1")).status?.defaultRuntime?.sandboxClass).toBe("gvisor");
});
