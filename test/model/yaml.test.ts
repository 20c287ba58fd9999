import { expect, test } from "vitest";
import { DEPTH_MAX, VALUES_MAX } from "../../src/model/yaml/limits.js";
import { parseYaml } from "../../src/model/yaml/parse.js";

const nested = (depth: number, inner = "a") => "[".repeat(depth) + inner + "]".repeat(depth);

test("a file at the limits is read", () => {
  expect(parseYaml("- a\n".repeat(VALUES_MAX - 1))[0].value).toHaveLength(VALUES_MAX - 1);
  expect(parseYaml(nested(DEPTH_MAX))[0].value).toEqual(JSON.parse(nested(DEPTH_MAX, '"a"')));
  expect(parseYaml(`${"- ".repeat(DEPTH_MAX)}a`)[0].value).toEqual(JSON.parse(nested(DEPTH_MAX, '"a"')));
});

test.for([
  ["one value too many", `[${"a,".repeat(VALUES_MAX)}]`, "more than 250000 keys and values"],
  ["values that aliases repeat", `- &a [${"a,".repeat(999)}]\n${"- *a\n".repeat(400)}`, "keys and values"],
  ["text that aliases repeat", `- &a ${"a".repeat(1e6)}\n${"- *a\n".repeat(32)}`, "32000000 characters"],
  ["one level too many", nested(DEPTH_MAX + 1), "nested more than 32 deep"],
  ["deep brackets", "[".repeat(1e6), "nested more than 32 deep"],
  ["deep dashes", "- ".repeat(1e6), "nested more than 32 deep"],
  ["depth that aliases add", `- &a ${nested(20)}\n- ${nested(20, "*a")}`, "nested more than 32 deep"],
  ["an alias of itself", "&a [*a]", "nested more than 32 deep"],
  ["too many escapes", `"${"\\n".repeat(1e6 + 1)}"`, "more than 1000000 lines and escapes"],
])("%s: refused", ([, text, message]) => {
  expect(() => parseYaml(text)).toThrow(message);
});

test("a path gives its line, in block and in flow style", () => {
  const [, document] = parseYaml(
    "a: b\n---\nb: c\nc:\n  - x\n\n  - {d: e,\n     e: [f,\n       g]}\nd:\ne: 1\n",
  );
  const paths = [[], ["c"], ["c", 1], ["c", 1, "e"], ["c", 1, "e", 1], ["c", 0, "absent"], ["e"]];
  expect(paths.map((path) => document.lineOf(path))).toEqual([3, 4, 7, 8, 9, 5, 11]);
});
