import { readFileSync } from "node:fs";
import { expect } from "vitest";
import { printed, test } from "./run-cli.js";

const manual = readFileSync(new URL("../../docs/cli.md", import.meta.url), "utf8");

test("the manual's manifest is accepted, and its misspelling gets the error shown", async ({ cli }) => {
  const [manifest] = /(?<=```yaml\n)[^`]*/.exec(manual)!;
  const { stderr } = await cli("create template -f -", manifest.replace("httpGet", "httpGte"));
  expect(manual).toContain(`\`\`\`text\n${stderr.replace("stdin", "web.yaml")}\`\`\``);
  expect(await cli("create template -f -", manifest)).toEqual(printed("template web created"));
});
