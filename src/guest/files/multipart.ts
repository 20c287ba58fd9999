import { ByteReader, collect } from "../byte-reader.js";
import { invalid } from "../errors.js";

const HEADERS_BYTES_MAX = 16 * 1024;

export interface FilePart {
  readonly filename: string;
  /** It must be read to its end before the next part is asked for. */
  readonly content: AsyncIterable<Buffer>;
}

/** The parts of a multipart/form-data body, each of which must be a file. */
export async function* filesIn(body: AsyncIterable<Buffer>, contentType: string): AsyncGenerator<FilePart> {
  const [, boundary] = /;\s*boundary="?([^";]+)/i.exec(contentType) ?? [];
  if (!boundary) throw invalid("the form's content type names no boundary");
  const reader = new ByteReader(body);
  await collect(reader.until(`--${boundary}`), HEADERS_BYTES_MAX);
  while ((await collect(reader.take(2), 2)).toString() !== "--") {
    const headers = (await collect(reader.until("\r\n\r\n"), HEADERS_BYTES_MAX)).toString();
    if (!/;\s*name="?file"?\s*(;|$)/im.test(headers))
      throw invalid("each field of the form must be named 'file'");
    const [, quoted = ""] = /;\s*filename="([^"]*)"/i.exec(headers) ?? [];
    // Forms escape these three characters, and no others.
    const filename = quoted.replace(/%(22|0D|0A)/g, (escape) => decodeURIComponent(escape));
    yield { filename, content: reader.until(`\r\n--${boundary}`) };
  }
}
