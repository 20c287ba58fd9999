const NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 2 });
const SHORT_NUMBER = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const BYTE_UNITS = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];

export function numberText(value: number): string {
  return NUMBER.format(value);
}

export function countText(count: number, noun: string): string {
  return `${numberText(count)} ${noun}${count === 1 ? "" : "s"}`;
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

/** `FLEET_FULL` and `fleet-full` both become `Fleet full`. */
export function titleText(name = ""): string {
  return name.charAt(0).toUpperCase() + name.slice(1).toLowerCase().replace(/[-_]/g, " ");
}

export function sum<T>(items: readonly T[], amountOf: (item: T) => number): number {
  return items.reduce((total, item) => total + amountOf(item), 0);
}
