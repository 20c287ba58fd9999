import { SandboxFailure } from "../driver.js";

export const DIGEST = /^sha256:[\da-f]{64}$/;

const PART = "[a-z\\d]+(?:(?:[._]|__|-+)[a-z\\d]+)*";
const NAME = `(?<path>${PART}(?:/${PART})*)(?::(?<tag>\\w[\\w.-]{0,127}))?(?:@(?<digest>sha256:[\\da-f]{64}))?`;
const LABEL = "[a-zA-Z\\d][a-zA-Z\\d-]*";
/** As elsewhere, a dot or a port tells a host from the first part of a path. */
const HOST = `(?:localhost|${LABEL}(?:\\.${LABEL})+)(?::\\d{1,5})?|${LABEL}:\\d{1,5}`;
const REFERENCE = new RegExp(`^(?:oci:|(?<registry>${HOST})/)${NAME}$`);

export const REGISTRY = new RegExp(`^(?:${HOST})$`);

/** Every part begins with a letter, a digit or an underscore, so none can be an option or lead upwards. */
export interface ImageReference {
  readonly text: string;
  /** Absent for a layout in the agent's image directory. */
  readonly registry?: string;
  readonly path: string;
  readonly tag: string;
  readonly digest?: string;
}

export function parseImageReference(text: string): ImageReference {
  const { registry, path, tag = "latest", digest } = REFERENCE.exec(text)?.groups ?? {};
  if (path) return { text, registry, path, tag, digest };
  throw new SandboxFailure(
    "ImageInvalid",
    `the image ${JSON.stringify(text)} is neither HOST/PATH in a registry nor oci:PATH in the agent's image ` +
      "directory, with an optional :TAG and @sha256:DIGEST",
  );
}
