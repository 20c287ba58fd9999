import { InvalidArgumentError, Option } from "commander";
import type { DirectoryOptions } from "../agent/drivers/data-directory.js";
import { parseS3Url, S3_URL_ADVICE } from "../agent/snapshots/storage/s3-url.js";
import { directoryPath, diskBytes } from "./flags.js";

const S3_CACHE_GIBIBYTES = 10;

export interface SnapshotFlags {
  readonly snapshotDir: string;
  readonly snapshotStore?: string;
  /** In bytes. */
  readonly snapshotCache?: number;
}

/** Where an agent keeps durable snapshots. */
export function snapshotOptions(defaultDirectory: string): Option[] {
  return [
    new Option(
      "--snapshot-dir <directory>",
      "Where durable snapshots are kept. Agents that share this directory can take each other's actors.",
    )
      .argParser(directoryPath)
      .default(defaultDirectory),
    new Option(
      "--snapshot-store <url>",
      "Keep snapshots at s3://BUCKET/PREFIX instead of in a directory. The AWS_ variables give the credentials, region and endpoint.",
    )
      .argParser(s3Url)
      .conflicts("snapshotDir"),
    new Option(
      "--snapshot-cache <size>",
      `How much disk the local copies of snapshots may take. By default ${S3_CACHE_GIBIBYTES}Gi with S3, and otherwise 0.`,
    ).argParser(diskBytes),
  ];
}

export function snapshotSettings({
  snapshotDir,
  snapshotStore,
  snapshotCache,
}: SnapshotFlags): Pick<DirectoryOptions, "snapshotDir" | "snapshotCacheBytes"> {
  return {
    snapshotDir: snapshotStore ?? snapshotDir,
    snapshotCacheBytes: snapshotCache ?? (snapshotStore ? S3_CACHE_GIBIBYTES * 2 ** 30 : 0),
  };
}

function s3Url(text: string): string {
  if (parseS3Url(text)) return text;
  throw new InvalidArgumentError(S3_URL_ADVICE);
}
