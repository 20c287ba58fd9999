/** Reads a file's bytes as text with `\n` line ends, however an editor saved it. */
export function decodeText(bytes: Uint8Array): string {
  let text: string;
  try {
    text = new TextDecoder(encodingOf(bytes), { fatal: true }).decode(bytes);
  } catch {
    text = "\0";
  }
  if (text.includes("\0")) throw new Error("it is not UTF-8 or UTF-16 text: save it as UTF-8");
  // Files joined with `cat` bring their byte order marks along.
  return text.replace(/\r\n?/g, "\n").replace(/^\uFEFF/gm, "");
}

/** By the byte order mark or, as YAML prescribes, by the zero byte in a first character that is ASCII. */
function encodingOf([first, second]: Uint8Array): string {
  if ((first === 0xfe && second === 0xff) || first === 0) return "utf-16be";
  if ((first === 0xff && second === 0xfe) || second === 0) return "utf-16le";
  return "utf-8";
}

/** By code unit, which for names is the order that the stores keep. */
export function compareText(a: string, b: string): number {
  return a < b ? -1 : Number(a > b);
}

export function messageOf(error: unknown): string {
  // A refused connection to a name with several addresses has no message of its own.
  if (error instanceof AggregateError) return error.errors.map(messageOf).join(", ");
  return error instanceof Error ? error.message : String(error);
}

/** Rewrites `2030-01-31 12:00:00+0100`, as `date` and PyYAML print a time, in the strict form of RFC 3339. */
export function strictTime(text: string): string {
  return text.replace(/^(\d{4}-\d\d-\d\d) /, "$1T").replace(/([+-]\d\d)(\d\d)$/, "$1:$2");
}
