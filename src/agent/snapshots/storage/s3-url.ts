export interface S3Place {
  readonly bucket: string;
  /** Empty, or ending in a slash. */
  readonly prefix: string;
}

/** The URL is also the store's id, which the agent protocol limits to this length and to the characters below. */
const URL_CHARACTERS_MAX = 128;
const S3_URL = /^s3:\/\/([a-z\d][a-z\d.-]{2,62})((?:\/\w[\w.-]*)*)\/?$/;

export const S3_URL_ADVICE = `Write s3://BUCKET or s3://BUCKET/PREFIX, in at most ${URL_CHARACTERS_MAX} letters, digits and - _ . /`;

export function parseS3Url(text: string): S3Place | undefined {
  const [, bucket, path = ""] = (text.length <= URL_CHARACTERS_MAX && S3_URL.exec(text)) || [];
  return bucket ? { bucket, prefix: path && `${path.slice(1)}/` } : undefined;
}
