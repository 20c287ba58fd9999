import { mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { buildTestImage } from "../../test/sandboxes/image.js";

const LAYOUT = "counter";

/** The test image, as a template names it. */
export const COUNTER_IMAGE = `oci:${LAYOUT}`;

/** Builds the test image in a new directory, and gives that directory for an agent's `--image-dir`. */
export function buildCounterImage(): string {
  const images = mkdtempSync(join(tmpdir(), "images-"));
  buildTestImage(join(images, LAYOUT));
  return images;
}
