import { InvalidArgumentError, Option } from "commander";

// How long a certificate or a token is valid.

const DAY_MS = 86_400_000;

export function daysOption(): Option {
  return new Option("--days <count>", "For how many days it is valid.").argParser((text) => {
    if (/^[1-9]\d{0,3}$/.test(text)) return Number(text);
    throw new InvalidArgumentError("Write a whole number from 1 to 9999.");
  });
}

export function daysFromNow(days: number): Date {
  return new Date(Date.now() + days * DAY_MS);
}
