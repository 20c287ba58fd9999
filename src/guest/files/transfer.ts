import { constants } from "node:fs";
import { type FileHandle, lstat, open, stat, writeFile } from "node:fs/promises";
import type { IncomingMessage, ServerResponse } from "node:http";
import { basename, dirname } from "node:path";
import { pipeline as connectStreams } from "node:stream";
import { pipeline } from "node:stream/promises";
import { createGunzip, createGzip } from "node:zlib";
import { GuestError, ifMissing, invalid } from "../errors.js";
import { bodyOf, header, type Route, sendJson } from "../rpc.js";
import { packTree } from "../trees/pack.js";
import { unpackTree } from "../trees/unpack.js";
import { needsSwitch, requiredPath, type User, userOf } from "../users.js";
import { makeDirectories } from "./entries.js";
import { checkRoomForMetadata, type Metadata, metadataIn, setMetadata } from "./metadata.js";
import { filesIn } from "./multipart.js";

const { O_RDONLY, O_WRONLY, O_CREAT, O_TRUNC, O_NONBLOCK } = constants;
/** The answer lists every file of the form. */
const FORM_FILES_MAX = 50_000;

/** The routes that carry the bytes of files. */
export function transferRoutes(): Record<string, Route> {
  return {
    "GET /files": download,
    "POST /files": upload,
    "GET /tree": downloadTree,
    "POST /tree": uploadTree,
  };
}

async function download(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { query, user } = await parametersOf(request);
  const file = await openFile(requiredPath(query.get("path"), user), O_RDONLY);
  response.setHeader("Content-Type", "application/octet-stream");
  // No length is sent, since a file can grow, and those in /proc report none.
  const content = file.createReadStream();
  if (/\bgzip\b(?!;\s*q=0(\.0*)?\s*(,|$))/.test(header(request, "accept-encoding")))
    await pipeline(content, createGzip({ level: 1 }), response.setHeader("Content-Encoding", "gzip"));
  else await pipeline(content, response);
}

async function upload(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { query, user } = await parametersOf(request);
  const metadata = metadataIn(request);
  const contentType = header(request, "content-type");
  const body = decoded(request);
  const parts = /^multipart\/form-data/i.test(contentType)
    ? filesIn(body, contentType)
    : [{ filename: "", content: body }];
  const written: object[] = [];
  for await (const { filename, content } of parts) {
    if (written.length >= (query.get("path") ? 1 : FORM_FILES_MAX))
      throw invalid(`send one file with a path, or at most ${FORM_FILES_MAX} with none`);
    const path = requiredPath(query.get("path") || filename, user);
    await save(path, content, user, metadata);
    written.push({ name: basename(path), type: "file", path, metadata });
  }
  sendJson(response, 200, written);
}

async function downloadTree(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { query, user } = await parametersOf(request);
  const path = requiredPath(query.get("path"), user);
  await stat(path);
  await pipeline(packTree(path), response);
}

async function uploadTree(request: IncomingMessage, response: ServerResponse): Promise<void> {
  const { query, user } = await parametersOf(request);
  // A last slash says that the path must be a directory.
  const path = requiredPath(query.get("path"), user) + (query.get("path")?.endsWith("/") ? "/" : "");
  const owner = needsSwitch(user) ? user : undefined;
  await unpackTree(bodyOf(request), { path, name: query.get("name") ?? ".", modeMask: 0o7777, owner });
  sendJson(response, 200, {});
}

async function parametersOf(
  request: IncomingMessage,
): Promise<{ query: URLSearchParams; user: User | undefined }> {
  const query = new URL(request.url ?? "", "http://guest").searchParams;
  return { query, user: await userOf(request, query.get("username")) };
}

function decoded(request: IncomingMessage): AsyncIterable<Buffer> {
  const encoding = header(request, "content-encoding");
  // A failure on either side reaches whoever reads the result.
  if (encoding === "gzip") return connectStreams(bodyOf(request), createGunzip(), () => undefined);
  if (encoding === "" || encoding === "identity") return bodyOf(request);
  throw new GuestError("unimplemented", "send the file as it is, or with gzip", 415);
}

/** The file is written in place, so it keeps its mode, its owner and its links. */
async function save(
  path: string,
  content: AsyncIterable<Buffer>,
  user: User | undefined,
  metadata: Metadata | undefined,
): Promise<void> {
  if (metadata) checkRoomForMetadata(path);
  await makeDirectories(dirname(path), user);
  const existed = await lstat(path).catch(ifMissing);
  const file = await openFile(path, O_WRONLY | O_CREAT | O_TRUNC);
  try {
    setMetadata(path, metadata);
    if (!existed && needsSwitch(user)) await file.chown(user.uid, user.gid);
    await writeFile(file, content);
  } finally {
    await file.close();
  }
}

/** Without O_NONBLOCK, opening a named pipe would hold one of Node's few threads for ever. */
async function openFile(path: string, flags: number): Promise<FileHandle> {
  const file = await open(path, flags | O_NONBLOCK);
  const stats = await file.stat();
  if (stats.isFile()) return file;
  await file.close();
  throw invalid(`'${path}' is ${stats.isDirectory() ? "a directory" : "not a regular file"}`);
}
