import { DirectoryStorage } from "./directory.js";
import { parseS3Url } from "./s3-url.js";
import type { Storage } from "./storage.js";

/** `location` is an `s3://` URL or a directory. The AWS SDK is large, so only the former loads it. */
export async function openStorage(location: string): Promise<Storage> {
  const place = parseS3Url(location);
  if (!place) return DirectoryStorage.open(location);
  const { S3Storage } = await import("./s3.js");
  return S3Storage.open(place);
}
