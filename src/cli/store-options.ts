import { Option } from "commander";
import { DEFAULT_CONFIG } from "../server/config.js";
import { durationOption } from "./settings.js";

export function storeOptions(): Option[] {
  return [
    new Option("--db <file|url>", "a SQLite file, or a postgres:// URL").default(DEFAULT_CONFIG.db),
    durationOption("--db-timeout", "how long to wait for the database", DEFAULT_CONFIG.dbTimeoutMs),
  ];
}
