import { fileURLToPath } from "node:url";

/** Lines to paste into another terminal: a `berth` function, and then each command with what it does. */
export function thingsToTry(steps: readonly (readonly [command: string, effect: string])[]): string[] {
  const width = Math.max(...steps.map(([command]) => command.length));
  const lines = steps.map(([command, effect]) => `${command.padEnd(width)}  # ${effect}`);
  return [berthFunction(), ...lines].map((line) => `  ${line}`);
}

/** From a checkout, or under npx, another terminal has no `berth` on its PATH, or has another version. */
function berthFunction(): string {
  const words = [process.execPath, fileURLToPath(new URL("./main.js", import.meta.url))];
  return `berth() { ${words.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(" ")} "$@"; }`;
}
