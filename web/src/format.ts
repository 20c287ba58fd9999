const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const SHORT_NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
const DURATION_UNITS = [
  ["day", 86_400],
  ["hour", 3600],
  ["minute", 60],
] as const;

/* eslint-disable no-control-regex -- these match control characters on purpose. */
/** A terminal's codes: those for colours and the cursor, those for titles and links, and the short ones. */
const ESCAPE_SEQUENCE = /\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[ -/]*[0-~])/g;
const CONTROL_CHARACTER = /[\0-\x08\x0b-\x1f\x7f-\x9f]/g;
/* eslint-enable no-control-regex */

export function numberText(value: number): string {
  return NUMBER.format(value);
}

export function countText(count: number, noun: string): string {
  return `${numberText(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function timeText(time: Date | number): string {
  return TIME.format(time);
}

/** In the largest unit that is exact. Empty for no time at all. */
export function durationText(seconds = 0): string {
  const [unit, length] = DURATION_UNITS.find(([, each]) => seconds % each === 0) ?? ["second", 1];
  return seconds > 0 ? countText(seconds / length, unit) : "";
}

export function resourceText(name: string): string {
  return name === "cpu" ? "CPU" : name === "memory" ? "Memory" : name;
}

export function shareText(part: number, whole: number): string {
  return `${numberText(part)} / ${numberText(whole)}`;
}

/** Both amounts in one unit, small enough that the lesser seldom rounds to nothing: `1.5 / 64 GiB`. */
export function bytesShareText(part: number, whole: number): string {
  const power = Math.max(
    0,
    BYTE_UNITS.findLastIndex((_, index) => Math.max(part, whole) >= 4 * 1024 ** index),
  );
  const amounts = [part, whole].map((bytes) => SHORT_NUMBER.format(bytes / 1024 ** power));
  return `${amounts.join(" / ")} ${BYTE_UNITS[power] ?? ""}`;
}

/** `FLEET_FULL`, `FleetFull` and `fleet-full` all become `Fleet full`. */
export function titleText(name = ""): string {
  return (
    name.charAt(0).toUpperCase() +
    name
      .slice(1)
      .replace(/[-_]|(?<=[a-z])(?=[A-Z])/g, " ")
      .toLowerCase()
  );
}

/** Text that was written for a terminal, without the codes that a browser would draw as boxes. */
export function plainText(text: string): string {
  return text
    .replace(ESCAPE_SEQUENCE, "")
    .replace(/\r+\n?/g, "\n")
    .replace(CONTROL_CHARACTER, "");
}

export function sum<T>(items: readonly T[], amountOf: (item: T) => number): number {
  return items.reduce((total, item) => total + amountOf(item), 0);
}
