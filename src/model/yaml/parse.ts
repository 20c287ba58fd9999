import { FAILSAFE_SCHEMA, loadAll, type State, Type, YAMLException } from "js-yaml";
import { checkExpanded, checkSize, countingListener, TOO_MANY, VALUES_MAX } from "./limits.js";
import { Outline } from "./outline.js";
import { Null, type Path, type YamlDocument, YamlFault, type YamlValue } from "./value.js";

const QUOTE_STAR =
  'a value that starts with * must be in quotes, as in "*", unless it names an earlier anchor';

/** Advice that is clearer than the parser's own error: first by the text of the line, then by that error. */
const LINE_ADVICE: readonly [RegExp, string][] = [
  [/^\s*```/, "remove the Markdown fence"],
  [/^\s*\/[/*]/, "a comment starts with #"],
  [/(^ *|[:-])\u00a0/, "replace the no-break space on this line with a plain one"],
];
const ERROR_ADVICE: readonly [RegExp, string][] = [
  [/^name of an alias|^unidentified alias/, QUOTE_STAR],
  [/^unknown tag/, "a value that starts with ! must be in quotes"],
  [/^duplicated mapping key/, "this key is given twice"],
  [/^merge keys exceeded/, TOO_MANY],
  [/^tab characters/, "indent with spaces, not tabs"],
  [/^bad indentation/, "check the indentation, and quote a value that holds ': ' or starts with a symbol"],
];

/** The parser takes a stray line for the start of some text, and so fails up to this many lines below it. */
const ERROR_LAG_LINES = 2;

const NOTHING = new Null("");
const scalarType = (name: string, options: ConstructorParameters<typeof Type>[1] = {}): Type =>
  new Type(`tag:yaml.org,2002:${name}`, { kind: "scalar", ...options });
const SCHEMA = FAILSAFE_SCHEMA.extend({
  implicit: [
    scalarType("merge", { resolve: (text) => text === "<<" }),
    scalarType("null", {
      resolve: (text: string | null) => /^(~|null|Null|NULL|)$/.test(text ?? ""),
      construct: (text: string | null) => new Null(text ?? ""),
    }),
  ],
  explicit: ["int", "float", "bool", "timestamp", "binary"].map((name) => scalarType(name)),
});

/** Parses YAML or JSON, leaving out empty documents. Throws a `YamlFault` at the first error, or limit passed. */
export function parseYaml(text: string): YamlDocument[] {
  checkSize(text);
  const roots = load(text, countingListener());
  // Only a message needs a line, so a second parse finds the lines when one is first asked for.
  let outline: Outline | undefined;
  const lineIn = (index: number, path: Path, spell: (key: string) => string = String): number => {
    if (!outline) load(text, (outline = new Outline()).listener);
    return outline.lineOf(index, path, spell);
  };
  checkExpanded(roots);
  const isJson = /^[\s[]*\{\s*"/.test(text);
  return roots.flatMap((root, index): YamlDocument[] =>
    root === null || root instanceof Null
      ? []
      : [{ value: toValue(root, isJson), lineOf: (path, spell) => lineIn(index, path, spell) }],
  );
}

function load(text: string, listener: (event: string, state: State) => void): unknown[] {
  const options = {
    schema: SCHEMA,
    maxTotalMergeKeys: VALUES_MAX,
    listener,
    onWarning(warning: YAMLException) {
      // People put a closing bracket under its key, though YAML wants it indented further.
      if (!/[\]}]/.test(text.charAt(warning.mark.position))) throw warning;
    },
  };
  try {
    return loadAll(text, null, options);
  } catch (error) {
    throw error instanceof YAMLException ? faultOf(error, text) : error;
  }
}

function faultOf({ reason, mark: { line } }: YAMLException, text: string): YamlFault {
  const lines = text.split("\n", line + 1);
  for (let index = Math.max(0, line - ERROR_LAG_LINES); index <= line; index++) {
    const advice = LINE_ADVICE.find(([pattern]) => pattern.test(lines[index] ?? ""));
    if (advice) return new YamlFault(index + 1, advice[1]);
  }
  return new YamlFault(line + 1, ERROR_ADVICE.find(([pattern]) => pattern.test(reason))?.[1] ?? reason);
}

function toValue(parsed: unknown, isJson: boolean): YamlValue {
  if (typeof parsed === "string" || parsed instanceof Null) return parsed;
  if (Array.isArray(parsed)) return parsed.map((item) => toValue(item, isJson));
  if (!parsed) return NOTHING;
  const mapping = new Map<string, YamlValue>();
  // In JSON all text has quotes, so a key's `null` cannot be the word.
  for (const [key, value] of Object.entries(parsed))
    mapping.set(key, isJson && value instanceof Null ? NOTHING : toValue(value, isJson));
  return mapping;
}
