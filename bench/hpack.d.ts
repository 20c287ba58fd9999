declare module "hpack.js" {
  import type { Duplex } from "node:stream";

  interface Options {
    table: { maxSize: number };
  }
  const hpack: {
    compressor: { create(options: Options): Duplex };
    decompressor: { create(options: Options): Duplex & { execute(): void } };
  };
  export default hpack;
}
