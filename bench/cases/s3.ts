import { randomBytes } from "node:crypto";
import { appendFileSync, createReadStream, createWriteStream, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { S3 } from "@aws-sdk/client-s3";
import { type Minio, startMinio } from "../../test/support/minio.js";
import type { Case, Schedule } from "../case.js";
import { auditLedger } from "../ledger.js";
import { describe, secondsOf, startActor, type Times } from "../process-actor.js";
import { atMost, figure, under } from "../report.js";
import { startBerth } from "../servers.js";
import { peakResidentMegabytes } from "../usage.js";

const MEBIBYTES = 1024;
const TINY_MEBIBYTES = 128;
const SDK_RATIO_MAX = 1.5;
/** Allows for the garbage collector's timing. An agent that held the file in memory would grow by 805 MB. */
const GROWTH_MEGABYTES_MAX = 50;

export const s3: Case = {
  name: "s3",
  summary: "suspend and resume of 1 GiB through MinIO, beside the AWS SDK",
  onlyIfNamed: true,
  run,
};

async function run({ rounds, tiny }: Schedule): Promise<string[]> {
  const mebibytes = tiny ? TINY_MEBIBYTES : MEBIBYTES;
  const [server, minio] = await Promise.all([startBerth(), startMinio()]);
  const bucket = await minio.newBucket();
  const settings = {
    ...minio.environment(),
    BERTH_SNAPSHOT_STORE: `s3://${bucket}`,
    BERTH_SNAPSHOT_CACHE: "0",
  };
  const actor = await startActor(server.address, server.connection, 0, settings);
  const file = (): string => join(actor.volume(), "large");
  function grow(added: number): void {
    for (let written = 0; written < added; written++) appendFileSync(file(), randomBytes(2 ** 20));
  }

  grow(mebibytes / 4);
  await actor.cycle();
  const firstPeak = peakResidentMegabytes(actor.agentPid);
  grow(mebibytes - mebibytes / 4);
  const berth: Times[] = [];
  const sdk: Times[] = [];
  const ratios: number[] = [];
  for (let round = 0; round < rounds; round++) {
    const [bare, own] = [await timeSdk(minio, bucket, file()), await actor.cycle()];
    sdk.push(bare);
    berth.push(own);
    ratios.push((own.saveSeconds + own.restoreSeconds) / (bare.saveSeconds + bare.restoreSeconds));
  }
  const peak = peakResidentMegabytes(actor.agentPid);
  await actor.stop();
  const sound = await auditLedger(server.connection, { workers: 1, actors: 1, assignments: 0 });
  await Promise.all([server.stop(), minio.stop()]);
  return [
    `one file of ${figure(mebibytes, 0)} MiB; medians of ${rounds} rounds, with their ranges`,
    `Berth: ${describe(berth)}`,
    `the SDK: ${describe(sdk)}`,
    atMost("up and down, over the SDK's", ratios, SDK_RATIO_MAX),
    under(
      `the agent's peak is ${figure(peak, 0)} MB; beyond a quarter of the file it grew`,
      peak - firstPeak,
      GROWTH_MEGABYTES_MAX,
      "MB",
    ),
    `ledger sound: ${sound}`,
  ];
}

async function timeSdk({ connection }: Minio, Bucket: string, file: string): Promise<Times> {
  const client = new S3(connection);
  const [object, copy] = [{ Bucket, Key: "sdk" }, join(tmpdir(), "downloaded")];
  const saveSeconds = await secondsOf(() => client.putObject({ ...object, Body: createReadStream(file) }));
  const restoreSeconds = await secondsOf(async () =>
    pipeline((await client.getObject(object)).Body as Readable, createWriteStream(copy)),
  );
  if (statSync(copy).size !== statSync(file).size)
    throw new Error("the SDK's download has another size than its upload");
  rmSync(copy);
  await client.deleteObject(object);
  client.destroy();
  return { saveSeconds, restoreSeconds };
}
