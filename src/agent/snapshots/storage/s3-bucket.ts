import { Readable } from "node:stream";
import {
  type CompletedPart,
  type GetObjectOutput,
  NoSuchKey,
  NoSuchUpload,
  S3,
  S3ServiceException,
} from "@aws-sdk/client-s3";
import { messageOf } from "../../../model/text.js";
import { SandboxFailure } from "../../driver.js";
import { codeOf } from "../../host/files.js";
import { settleAll } from "../../host/settle-all.js";
import type { S3Place } from "./s3-url.js";
import type { OpenFile, Transfer } from "./storage.js";

/** A request that moves no byte for this long is tried again. The SDK's three tries fit in an operation's deadline. */
const STALL_MS = 15_000;
/** A part is held in memory until it is stored, so that it can be signed and sent again. */
const PART_BYTES = 8 * 2 ** 20;
const PARTS_AT_ONCE_MAX = 3;
/** S3's own limit. */
const PARTS_MAX = 10_000;
/** A download that breaks goes on from where it was, unless this many tries in a row have brought nothing. */
const EMPTY_TRIES_MAX = 3;
/** Many listings are read only as far as their first key. */
const FIRST_PAGE_KEYS_MAX = 100;
/**
 * An empty object of this ending stands beside each multipart upload. A listing of objects does not show such
 * uploads, and MinIO finds them only by their whole key.
 */
const UPLOADING = ".uploading";

/** The objects below one prefix of a bucket. Keys are given without that prefix. */
export class S3Bucket {
  readonly url: string;
  readonly #place: S3Place;
  readonly #client: S3;

  constructor(place: S3Place, stallMs = STALL_MS) {
    this.url = `s3://${place.bucket}/${place.prefix}`.slice(0, -1);
    this.#place = place;
    // The callers bound the requests. One that waited for a socket would be taken for a stalled one.
    const sockets = { maxSockets: Infinity };
    const endpoint = [process.env.AWS_ENDPOINT_URL_S3, process.env.AWS_ENDPOINT_URL].find(Boolean);
    this.#client = new S3({
      // A service with an endpoint of its own seldom has a host name for each bucket.
      ...(endpoint && { endpoint, forcePathStyle: true }),
      // Not every service takes the SDK's added checksums. An upload's SHA-256 is in its signature, which the
      // service checks, and a download's is in the manifest.
      requestChecksumCalculation: "WHEN_REQUIRED",
      responseChecksumValidation: "WHEN_REQUIRED",
      requestHandler: {
        connectionTimeout: stallMs,
        socketTimeout: stallMs,
        httpAgent: sockets,
        httpsAgent: sockets,
      },
    });
  }

  async get(key: string, transfer: Transfer): Promise<OpenFile | undefined> {
    const first = await this.#request(transfer, (options) =>
      this.#client.getObject(this.#object(key), options).catch(unless(NoSuchKey)),
    );
    if (!first) return undefined;
    const body = bodyOf(first);
    const content = Readable.from(this.#download(key, body, transfer), { objectMode: false });
    content.once("close", () => body.destroy());
    return { bytes: first.ContentLength ?? 0, modifiedMs: first.LastModified?.getTime() ?? 0, content };
  }

  async put(key: string, Body: Buffer, transfer: Transfer): Promise<void> {
    await this.#request(transfer, (options) =>
      this.#client.putObject({ ...this.#object(key), Body }, options),
    );
  }

  /** If it rejects, `delete` removes what it has left, given the keys that `keys` lists. */
  async upload(key: string, chunks: AsyncIterable<Buffer>, transfer: Transfer): Promise<void> {
    const sending: Promise<void>[] = [];
    const Parts: CompletedPart[] = [];
    let UploadId: string | undefined;
    let parts = 0;
    const send = async (PartNumber: number, Body: Buffer): Promise<void> => {
      const { ETag } = await this.#request(transfer, (options) =>
        this.#client.uploadPart({ ...this.#object(key), UploadId, PartNumber, Body }, options),
      );
      Parts[PartNumber - 1] = { PartNumber, ETag };
    };
    try {
      for await (const part of inParts(chunks)) {
        if (parts === 0 && part.length < PART_BYTES) {
          await this.put(key, part, transfer);
          return;
        }
        if (part.length === 0) break;
        if (++parts > PARTS_MAX)
          throw new Error(
            `${key} is over ${(PARTS_MAX * PART_BYTES) / 2 ** 30} GiB, which is the limit on S3`,
          );
        UploadId ??= await this.#beginUpload(key, transfer);
        const sent = send(parts, part);
        // It may fail before its turn to be awaited.
        sent.catch(() => undefined);
        if (sending.push(sent) === PARTS_AT_ONCE_MAX) await sending.shift();
      }
      await settleAll(sending);
    } finally {
      await Promise.allSettled(sending);
    }
    await this.#request(transfer, (options) =>
      this.#client.completeMultipartUpload(
        { ...this.#object(key), UploadId, MultipartUpload: { Parts } },
        options,
      ),
    );
    await this.delete(key + UPLOADING, transfer);
  }

  async delete(key: string, transfer: Transfer): Promise<void> {
    if (key.endsWith(UPLOADING)) await this.#abortUploads(key.slice(0, -UPLOADING.length), transfer);
    await this.#request(transfer, (options) => this.#client.deleteObject(this.#object(key), options));
  }

  /** In the order of their bytes. With a delimiter, it gives each key only up to that, and once. */
  async *keys(
    prefix: string,
    transfer: Transfer,
    { after, delimiter }: { after?: string; delimiter?: string } = {},
  ): AsyncGenerator<string> {
    const { Bucket, Key: Prefix } = this.#object(prefix);
    const query = { Bucket, Prefix, Delimiter: delimiter, StartAfter: after && this.#object(after).Key };
    let page: { MaxKeys?: number; ContinuationToken?: string } = { MaxKeys: FIRST_PAGE_KEYS_MAX };
    do {
      const {
        Contents = [],
        CommonPrefixes = [],
        NextContinuationToken,
      } = await this.#request(transfer, (options) =>
        this.#client.listObjectsV2({ ...query, ...page }, options),
      );
      for (const key of [...Contents.map(({ Key }) => Key), ...CommonPrefixes.map((common) => common.Prefix)])
        if (key) yield key.slice(this.#place.prefix.length);
      page = { ContinuationToken: NextContinuationToken };
    } while (page.ContinuationToken);
  }

  async #beginUpload(key: string, transfer: Transfer): Promise<string | undefined> {
    await this.put(key + UPLOADING, Buffer.alloc(0), transfer);
    const begun = await this.#request(transfer, (options) =>
      this.#client.createMultipartUpload(this.#object(key), options),
    );
    return begun.UploadId;
  }

  async #abortUploads(key: string, transfer: Transfer): Promise<void> {
    const { Bucket, Key } = this.#object(key);
    const { Uploads = [] } = await this.#request(transfer, (options) =>
      this.#client.listMultipartUploads({ Bucket, Prefix: Key }, options),
    );
    for (const { UploadId } of Uploads.filter((upload) => upload.Key === Key))
      await this.#request(transfer, (options) =>
        this.#client.abortMultipartUpload({ Bucket, Key, UploadId }, options).catch(unless(NoSuchUpload)),
      );
  }

  async *#download(key: string, first: Readable, transfer: Transfer): AsyncGenerator<Buffer> {
    let body = first;
    let offset = 0;
    let emptyTries = 0;
    for (;;) {
      try {
        for await (const chunk of body as AsyncIterable<Buffer>) {
          offset += chunk.length;
          emptyTries = 0;
          yield chunk;
        }
        return;
      } catch (error) {
        transfer.signal.throwIfAborted();
        // If it is not the body's error, the reader has given up.
        if (error !== body.errored) throw error;
        if (++emptyTries === EMPTY_TRIES_MAX) throw this.#unavailable(error);
      }
      const rest = { ...this.#object(key), Range: `bytes=${offset}-` };
      body = bodyOf(await this.#request(transfer, (options) => this.#client.getObject(rest, options)));
    }
  }

  async #request<Answer>(
    { signal, advanced }: Transfer,
    send: (options: { abortSignal: AbortSignal }) => Promise<Answer>,
  ): Promise<Answer> {
    try {
      // A signal of its own, since one transfer may have many requests that listen at once.
      const answer = await send({ abortSignal: AbortSignal.any([signal]) });
      advanced?.();
      return answer;
    } catch (error) {
      signal.throwIfAborted();
      throw this.#unavailable(error);
    }
  }

  #unavailable(error: unknown): SandboxFailure {
    const cause =
      error instanceof S3ServiceException
        ? `${error.name}: ${error.message}`
        : messageOf(error) || codeOf(error);
    return new SandboxFailure("StoreUnavailable", `the snapshot store ${this.url} failed: ${cause}`, {
      workerFault: true,
    });
  }

  #object(key: string): { Bucket: string; Key: string } {
    return { Bucket: this.#place.bucket, Key: this.#place.prefix + key };
  }
}

/** A body may break before anything reads it. Its reader gets the error all the same. */
function bodyOf({ Body }: GetObjectOutput): Readable {
  return (Body as Readable).on("error", () => undefined);
}

/** For `catch`: turns one kind of error into undefined. */
function unless(kind: typeof NoSuchKey | typeof NoSuchUpload): (error: unknown) => undefined {
  return (error) => {
    if (!(error instanceof kind)) throw error;
    return undefined;
  };
}

/** Every part is full but the last, which may be empty. */
async function* inParts(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let part = Buffer.allocUnsafe(PART_BYTES);
  let filled = 0;
  for await (const chunk of chunks) {
    for (let taken = 0; taken < chunk.length;) {
      const copied = chunk.copy(part, filled, taken);
      taken += copied;
      filled += copied;
      if (filled < PART_BYTES) continue;
      yield part;
      part = Buffer.allocUnsafe(PART_BYTES);
      filled = 0;
    }
  }
  yield part.subarray(0, filled);
}
