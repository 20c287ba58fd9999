import { expect, test } from "vitest";
import { parseDuration } from "../../src/model/duration.js";
import { parseSelector } from "../../src/model/labels.js";
import { isLabelKey, isLabelValue } from "../../src/model/names.js";
import { percentText } from "../../src/model/quantity.js";
import { decodeText } from "../../src/model/text.js";

test.for([
  ["500ms", 500],
  ["90", 90_000],
  ["1h1.5m", 3_690_000],
  ["168h", 604_800_000],
  ["169h", undefined],
  ["1h x", undefined],
  ["", undefined],
])("the duration '%s' is %s ms", ([text, expected]) => {
  expect(parseDuration(text)).toBe(expected);
});

test.for([
  ["zone=a, gpu", true],
  ["zone=a,!gpu", false],
  ["tier!=gold", true],
  ["zone in (b, a),gpu", true],
  ["zone notin (a,b)", false],
  ["constructor", false],
  ["zone=a,", undefined],
  ["zone in a", undefined],
])("the selector '%s' matches zone=a,gpu: %s", ([text, expected]) => {
  expect(parseSelector(text)?.({ zone: "a", gpu: "" })).toBe(expected);
});

test.for([
  ["Zone_1", true, true],
  ["example.com/gpu", true, false],
  ["Example.com/gpu", false, false],
  ["", false, true],
  ["a-", false, false],
  ["a".repeat(64), false, false],
])("'%s' is a label's key: %s, and a value: %s", ([text, key, value]) => {
  expect([isLabelKey(text), isLabelValue(text)]).toEqual([key, value]);
});

test.for([
  [0, 0, "0%"],
  [1, 1000, "1%"],
  [1, 8, "13%"],
  [999, 1000, "99%"],
  [8, 8, "100%"],
  [9, 8, "over"],
])("%i of %i is %s", ([part, whole, expected]) => {
  expect(percentText(part, whole)).toBe(expected);
});

test("text is the same in every encoding, and other bytes are refused", () => {
  const text = "\uFEFFé\r\nb\r";
  const files = [Buffer.from(text), Buffer.from(text, "utf16le"), Buffer.from(text, "utf16le").swap16()];
  expect(files.map(decodeText)).toEqual(Array(3).fill("é\nb\n"));
  expect(() => decodeText(Buffer.from("café", "latin1"))).toThrow("save it as UTF-8");
});
