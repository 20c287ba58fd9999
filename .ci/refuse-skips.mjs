// A test may skip where a tool is absent. CI installs every tool, so there a skip is a check that was lost.
import { readFileSync } from "node:fs";

const { testResults } = JSON.parse(readFileSync(process.argv[2], "utf8"));
const tests = testResults.flatMap((file) => file.assertionResults);
const skipped = tests.filter(({ status }) => status !== "passed" && status !== "failed");
const count = (wanted) => tests.filter(({ status }) => status === wanted).length;

for (const { fullName } of skipped) console.error(`skipped, which CI does not allow: ${fullName}`);
console.log(`${count("passed")} passed, ${count("failed")} failed, ${skipped.length} skipped`);
process.exitCode = tests.length > 0 && count("passed") === tests.length ? 0 : 1;
