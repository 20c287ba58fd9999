/** A resource that is counted in whole units, such as `nvidia.com/gpu`. */
export type NamedResource = `${string}/${string}`;
export type ResourceName = "cpu" | "memory" | NamedResource;

export const QUANTITY_CHARACTERS_MAX = 32;

/** Amounts are whole numbers of billionths, Kubernetes' finest unit, so that sums are exact. */
const UNIT = 1_000_000_000n;
/** Kubernetes' own ceiling. */
const AMOUNT_MAX = (2n ** 63n - 1n) * UNIT;
/** No 32 digits bring a larger exponent back into range, and computing its power could take for ever. */
const EXPONENT_MAX = 64;

const QUANTITY = /^\+?(?=\.?\d)(\d*)(?:\.(\d*))?(?:([KMGTPE]i)|[eE]([+-]?\d+)|([numkMGTPE]?))$/;
const BINARY_SUFFIXES = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/** Each is a thousand times the one before, from one billionth up. */
const DECIMAL_SUFFIXES = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/**
 * Reads a Kubernetes quantity as billionths. Text that is malformed, negative, too large or finer than
 * a billionth gives undefined: nothing is rounded.
 */
export function parseQuantity(text: string): bigint | undefined {
  const match = text.length <= QUANTITY_CHARACTERS_MAX ? QUANTITY.exec(text) : null;
  if (!match) return undefined;
  const [, whole = "", fraction = "", binary = "", exponent, decimal = ""] = match;
  const scale = exponent === undefined ? 3 * DECIMAL_SUFFIXES.indexOf(decimal) : Number(exponent) + 9;
  const power = scale - fraction.length;
  if (Math.abs(power) > EXPONENT_MAX) return undefined;

  const digits = BigInt(whole + fraction) << BigInt(10 * BINARY_SUFFIXES.indexOf(binary));
  const factor = 10n ** BigInt(Math.abs(power));
  if (power < 0 && digits % factor !== 0n) return undefined;
  const amount = power < 0 ? digits / factor : digits * factor;
  return amount <= AMOUNT_MAX ? amount : undefined;
}

/** Writes billionths exactly, as people write that resource: `1500m` of cpu, `2Gi` or `129M` of memory. */
export function formatQuantity(resource: ResourceName, amount: bigint): string {
  if (amount === 0n) return "0";
  if (resource !== "memory") return withLargestSuffix(amount, 1000n, DECIMAL_SUFFIXES.slice(0, 4));
  const decimal = withLargestSuffix(amount, 1000n, DECIMAL_SUFFIXES);
  if (!isWhole(amount)) return decimal;
  const binary = withLargestSuffix(amount / UNIT, 1024n, BINARY_SUFFIXES);
  return binary.length <= decimal.length ? binary : decimal;
}

/** Says what is wrong with a valid quantity whose `m` or `M` is surely the other one, as in Docker's `512m` of memory. */
export function unitAdvice(resource: ResourceName, text: string): string | undefined {
  // Kubernetes prints 1.1Gi as 1181116006400m, so a long number is no mistake.
  const [, number, suffix] = /^(\d{1,6}(?:\.\d+)?)([mM])$/.exec(text) ?? [];
  if (number === undefined) return undefined;
  if (resource === "memory" && suffix === "m")
    return `${text} is in thousandths of a byte: write ${number}Mi`;
  if (resource === "cpu" && suffix === "M") return `${text} is in millions of cores: write ${number}m`;
  return undefined;
}

export function isWhole(amount: bigint): boolean {
  return amount % UNIT === 0n;
}

/** Billionths as cores or bytes, for where an approximation will do. */
export function toUnits(amount: bigint): number {
  return Number(amount) / Number(UNIT);
}

/** Rounds, but says 0 only of nothing and 100 only of all. */
export function percentOf(part: number, whole: number): number {
  if (part <= 0) return 0;
  return part >= whole ? 100 : Math.min(99, Math.max(1, Math.round((100 * part) / whole)));
}

/** A share as the CLI and the page show it. A worker that has shrunk can have more booked than it has. */
export function percentText(part: number, whole: number): string {
  return part > whole ? "over" : `${percentOf(part, whole)}%`;
}

function withLargestSuffix(amount: bigint, step: bigint, suffixes: readonly string[]): string {
  let index = 0;
  for (; index < suffixes.length - 1 && amount % step === 0n; index++) amount /= step;
  return `${amount}${suffixes[index] ?? ""}`;
}
