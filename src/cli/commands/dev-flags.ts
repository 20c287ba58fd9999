import type { EgressFlags } from "../egress-options.js";
import type { ImageFlags } from "../image-options.js";

/** It has bash, git, curl and a compiler. */
export const BASE_IMAGE_DEFAULT = "python:3.12";

export interface DevFlags extends EgressFlags, ImageFlags {
  readonly listen: string;
  readonly httpListen: string;
  readonly gatewayListen: string;
  readonly dataDir: string;
  readonly baseImage?: string;
}
