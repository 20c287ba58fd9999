const UNIT_MS: Readonly<Record<string, number>> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 };

/** Node's timers fire at once past 24.8 days, so this leaves room to add to a duration. */
const DURATION_MS_MAX = 7 * 24 * 3_600_000;

/** Reads `500ms`, `30s`, `1h30m` or `2d` as milliseconds. A bare number is seconds. By default, up to a week. */
export function parseDuration(text: string, millisecondsMax = DURATION_MS_MAX): number | undefined {
  const spelt = /^[\d.]+$/.test(text) ? `${text}s` : text;
  const parts = [...spelt.matchAll(/(\d{1,9}(?:\.\d{1,9})?)(ms|s|m|h|d)/gy)];
  if (parts.length === 0 || parts.map(([part]) => part).join("") !== spelt) return undefined;
  const total = parts.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * (UNIT_MS[unit] ?? 0), 0);
  return total <= millisecondsMax ? Math.round(total) : undefined;
}

/** The longest that a resume may wait for room. */
export const QUEUE_SECONDS_MAX = 3600;
