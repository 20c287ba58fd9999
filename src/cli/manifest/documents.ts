import { parseYaml } from "../../model/yaml/parse.js";
import { Null, type YamlDocument } from "../../model/yaml/value.js";

/** Parses YAML, or JSON objects that follow each other as `jq` prints them. The split adds no line. */
export function parseDocuments(text: string): YamlDocument[] {
  return parseYaml(text.trimStart().startsWith("{") ? text.replace(/(\}\s*\n)\{/g, "$1--- {") : text);
}

export function camelCase(key: unknown): string {
  return String(key).replace(/_([a-z])/g, (_, letter: string) => letter.toUpperCase());
}

export function isMapping(value: unknown): value is Map<unknown, unknown> {
  return value instanceof Map;
}

/** What a mapping has for a key, in either spelling. Undefined for a null, and for what is no mapping. */
export function valueAt(mapping: unknown, key: string): unknown {
  if (!isMapping(mapping)) return undefined;
  for (const [written, value] of mapping)
    if (camelCase(written) === key) return value instanceof Null ? undefined : value;
  return undefined;
}
