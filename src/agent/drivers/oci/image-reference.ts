import { SandboxFailure } from "../../driver.js";

export const DIGEST = /^sha256:[\da-f]{64}$/;

const PART = "[a-z\\d]+(?:(?:[._]|__|-+)[a-z\\d]+)*";
const NAME = `(?<path>${PART}(?:/${PART})*)(?::(?<tag>\\w[\\w.-]{0,127}))?(?:@(?<digest>sha256:[\\da-f]{64}))?`;
const LABEL = "[a-zA-Z\\d][a-zA-Z\\d-]*";
/** As in Docker, a dot or a port tells a host from the first part of a path. */
const HOST = `(?:localhost|${LABEL}(?:\\.${LABEL})+)(?::\\d{1,5})?|${LABEL}:\\d{1,5}`;
/** A mistyped layout or host is refused, so that it is not looked up on Docker Hub. */
const NO_HOST = "(?!oci:|[^/]*\\.[^/]*/)";
const REFERENCE = new RegExp(`^(?:(?<layout>oci:)|(?<host>${HOST})/|${NO_HOST})${NAME}$`);
const DOCKER_HUB = "docker.io";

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

/** Reads a name as Docker does, so `python` is `docker.io/library/python:latest`. Only `oci:` is Berth's own. */
export function parseImageReference(text: string): ImageReference {
  const { layout, host = DOCKER_HUB, path, tag = "latest", digest } = REFERENCE.exec(text)?.groups ?? {};
  if (!path)
    throw new SandboxFailure(
      "ImageInvalid",
      `the image ${JSON.stringify(text)} is neither [HOST/]PATH in a registry nor oci:PATH in the agent's ` +
        "image directory, with PATH in lower case and an optional :TAG and @sha256:DIGEST",
    );
  if (layout) return { text, path, tag, digest };
  const registry = host === "index.docker.io" ? DOCKER_HUB : host;
  const isOfficial = registry === DOCKER_HUB && !path.includes("/");
  return { text, registry, path: isOfficial ? `library/${path}` : path, tag, digest };
}
