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

/** The server's advice speaks of a request's fields, which here are flags. */
export function inFlags(advice: string): string {
  return advice
    .replace(" any_state", " --any-state")
    .replace("allow a cold start", "use --allow-cold-start")
    .replace("set allow_older", "use --allow-older")
    .replace("set empty to", "use --empty to");
}
