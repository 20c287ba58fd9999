import { stat } from "node:fs/promises";
import { basename } from "node:path";
import { timestampDate } from "@bufbuild/protobuf/wkt";
import { Filesystem, FileType } from "../../../gen/filesystem/filesystem_pb.js";
import { collect } from "../../guest/byte-reader.js";
import { packTree } from "../../guest/trees/pack.js";
import { unpackTree } from "../../guest/trees/unpack.js";
import { type GuestHttp, type GuestOptions, type GuestResponse, retryOnDisconnect } from "./guest-http.js";
import { accepted, call, rethrow } from "./guest-rpc.js";

/** What is held in memory for a caller that sets no limit of its own. */
export const COLLECTED_BYTES_DEFAULT = 64 * 2 ** 20;
const RECEIPT_BYTES_MAX = 64 * 1024;
/** A sandbox must not be able to plant a set-user-ID program on the caller's machine. */
const PERMISSION_BITS = 0o777;

export interface FileEntry {
  readonly name: string;
  readonly path: string;
  readonly type: "file" | "directory" | "symlink";
  readonly size: number;
  readonly mode: number;
  readonly modified: Date;
  readonly symlinkTarget?: string;
}

/** The files of a sandbox. A relative path starts at the image's working directory, or at a named user's home. */
export class SandboxFiles {
  readonly #http: GuestHttp;

  constructor(http: GuestHttp) {
    this.#http = http;
  }

  /** A whole file. It rejects if that is over `maxBytes`, which is 64 MiB by default. */
  read(path: string, options: GuestOptions & { readonly maxBytes?: number } = {}): Promise<Buffer> {
    const bytesMax = options.maxBytes ?? COLLECTED_BYTES_DEFAULT;
    return retryOnDisconnect(
      () => collect(this.stream(path, options), bytesMax).catch(rethrow),
      options.signal,
    );
  }

  /** A file of any size. The iteration throws if it is cut short. */
  async *stream(path: string, options: GuestOptions = {}): AsyncGenerator<Buffer, void> {
    yield* (await this.#get(route("/files", { path }), options)).body;
  }

  /** Writes a file in place, and makes its parents. A stream cannot be sent again if its connection breaks. */
  write(
    path: string,
    data: string | Uint8Array | AsyncIterable<Uint8Array>,
    options: GuestOptions = {},
  ): Promise<void> {
    const body = typeof data === "string" ? Buffer.from(data) : data;
    const post = (): Promise<void> => this.#post(route("/files", { path }), body, options);
    return body instanceof Uint8Array ? retryOnDisconnect(post, options.signal) : post();
  }

  async list(path: string, options: GuestOptions & { readonly depth?: number } = {}): Promise<FileEntry[]> {
    const { entries } = await call(
      this.#http,
      Filesystem.method.listDir,
      { path, depth: options.depth },
      options,
    );
    return entries.map((entry) => ({
      name: entry.name,
      path: entry.path,
      type:
        entry.type === FileType.DIRECTORY
          ? "directory"
          : entry.type === FileType.SYMLINK
            ? "symlink"
            : "file",
      size: Number(entry.size),
      mode: entry.mode,
      modified: entry.modifiedTime ? timestampDate(entry.modifiedTime) : new Date(0),
      symlinkTarget: entry.symlinkTarget,
    }));
  }

  /** Removes a file, or a directory with all that it holds. A missing path is no error. */
  async remove(path: string, options: GuestOptions = {}): Promise<void> {
    await call(this.#http, Filesystem.method.remove, { path }, options);
  }

  /** Copies a file or a directory of this machine into the sandbox, as `berth cp` does. */
  async upload(localPath: string, path: string, options: GuestOptions = {}): Promise<void> {
    // A mistyped path should not wake the actor.
    await stat(localPath);
    await this.#post(route("/tree", { path, name: nameOfCopy(localPath) }), packTree(localPath), options);
  }

  /** Copies a file or a directory out of the sandbox, as `berth cp` does. It writes nothing outside the copy. */
  async download(path: string, localPath: string, options: GuestOptions = {}): Promise<void> {
    const { body, close } = await this.#get(route("/tree", { path }), options);
    const destination = { path: localPath, name: nameOfCopy(path), modeMask: PERMISSION_BITS };
    await unpackTree(body, destination).catch(rethrow).finally(close);
  }

  #get(target: string, options: GuestOptions): Promise<GuestResponse> {
    return retryOnDisconnect(async () => accepted(await this.#http.send(target, options)), options.signal);
  }

  async #post(
    target: string,
    body: Uint8Array | AsyncIterable<Uint8Array>,
    options: GuestOptions,
  ): Promise<void> {
    const headers = { "content-type": "application/octet-stream" };
    const response = await accepted(await this.#http.send(target, { ...options, headers, body }));
    await collect(response.body, RECEIPT_BYTES_MAX).catch(rethrow);
  }
}

function route(name: string, query: Record<string, string>): string {
  return `${name}?${new URLSearchParams(query).toString()}`;
}

/** A path that ends in no name of its own, such as `src/.`, stands for the directory's contents. */
function nameOfCopy(source: string): string {
  const name = basename(source);
  return ["", "..", "~"].includes(name) ? "." : name;
}
