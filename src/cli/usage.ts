/** A command line that makes no sense, found after parsing. It exits 2. */
export class UsageError extends Error {}

/** Ends the help of a flag that takes a list. */
export const REPEATABLE = "Repeat the flag, or use commas, for more.";

/** The closing section of a command's help. */
export function examples(...commands: string[]): string {
  return `\nExamples:\n${commands.map((command) => `  ${command}`).join("\n")}`;
}

/** `a, b or c`. */
export function oneOf(words: readonly string[]): string {
  return words.join(", ").replace(/, (?!.*, )/, " or ");
}
