/** A command line that makes no sense, found after parsing. It exits 2. */
export class UsageError extends Error {}

/** The closing section of a command's help. */
export function examples(...commands: string[]): string {
  return `\nExamples:\n${commands.map((command) => `  ${command}`).join("\n")}`;
}

/** `a, b or c`. */
export function oneOf(words: readonly string[]): string {
  return words.join(", ").replace(/, (?!.*, )/, " or ");
}
