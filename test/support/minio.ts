// Nothing here imports vitest: the benchmark uses it too.
import { spawn, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { paginateListObjectsV2, S3 } from "@aws-sdk/client-s3";
import { waitFor } from "../../src/agent/host/run-tool.js";
import { freePort } from "./free-port.js";

const LOOPBACK = "127.0.0.1";
const REGION = "us-east-1";

export type Minio = Awaited<ReturnType<typeof startMinio>>;

/** Starts a MinIO on loopback. With `diskSize`, of up to `64m`, its disk is a tmpfs of that size, which needs root. */
export async function startMinio(diskSize?: string) {
  const directory = mkdtempSync(join(tmpdir(), "berth-minio-"));
  const credentials = { accessKeyId: "berth", secretAccessKey: randomUUID() };
  const port = await freePort();
  const minio = ["minio", "server", "--quiet", "--address", `${LOOPBACK}:${port}`, join(directory, "data")];
  const mount = `mount -t tmpfs -o size=${diskSize ?? ""} none "$HOME"; exec "$@"`;
  const [program = "", ...args] = diskSize
    ? ["unshare", "--mount", "sh", "-ec", mount, "sh", ...minio]
    : minio;
  const child = spawn(program, args, {
    stdio: "ignore",
    env: {
      PATH: process.env.PATH,
      HOME: directory,
      MINIO_ROOT_USER: credentials.accessKeyId,
      MINIO_ROOT_PASSWORD: credentials.secretAccessKey,
      MINIO_UPDATE: "off",
      MINIO_BROWSER: "off",
      MINIO_CALLHOME_ENABLE: "off",
    },
  });
  await once(child, "spawn");
  const exited = once(child, "exit");
  const kill = () => child.kill("SIGKILL");
  process.on("exit", kill);
  const connection = { endpoint: `http://${LOOPBACK}:${port}`, credentials, region: REGION };
  const client = new S3({ ...connection, requestChecksumCalculation: "WHEN_REQUIRED" });
  await waitFor("MinIO to start", () => client.listBuckets().catch(() => undefined));

  return {
    port,
    connection,
    client,
    /** What keeps the AWS SDK on this server, or on a proxy to it, and away from the user's own settings. */
    environment: (viaPort = port) => ({
      AWS_ENDPOINT_URL_S3: `http://${LOOPBACK}:${viaPort}`,
      AWS_ACCESS_KEY_ID: credentials.accessKeyId,
      AWS_SECRET_ACCESS_KEY: credentials.secretAccessKey,
      AWS_REGION: REGION,
      AWS_PROFILE: "",
      AWS_EC2_METADATA_DISABLED: "true",
      AWS_CONFIG_FILE: "/dev/null",
      AWS_SHARED_CREDENTIALS_FILE: "/dev/null",
    }),
    async newBucket() {
      const Bucket = randomUUID();
      await client.createBucket({ Bucket });
      return Bucket;
    },
    async keys(Bucket: string) {
      const keys: string[] = [];
      for await (const { Contents = [] } of paginateListObjectsV2({ client }, { Bucket }))
        keys.push(...Contents.map(({ Key = "" }) => Key));
      return keys;
    },
    /** How many multipart uploads to a key are unfinished. */
    async uploads(Bucket: string, Prefix: string) {
      return (await client.listMultipartUploads({ Bucket, Prefix })).Uploads?.length ?? 0;
    },
    /** Fills a disk of `diskSize`, which only MinIO's mount namespace has. */
    fillDisk() {
      spawnSync("dd", [
        "if=/dev/zero",
        `of=/proc/${String(child.pid)}/root${directory}/filler`,
        "bs=1M",
        "count=64",
      ]);
    },
    async stop() {
      client.destroy();
      kill();
      process.off("exit", kill);
      await exited;
      rmSync(directory, { recursive: true });
    },
  };
}
