import { Option } from "commander";
import { DEFAULT_CONFIG } from "../server/config.js";
import { durationOption } from "./settings.js";

export function storeOptions(): Option[] {
  return [
    new Option("--db <file|url>", "The database: a SQLite file or a postgres:// URL.").default(
      DEFAULT_CONFIG.db,
    ),
    durationOption(
      "--db-timeout",
      "How long to wait for the database at the start. At least 500ms.",
      DEFAULT_CONFIG.dbTimeoutMs,
    ),
  ];
}
