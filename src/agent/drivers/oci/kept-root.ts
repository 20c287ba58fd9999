import { chmod, mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { ignoring, removeTree } from "../../host/files.js";
import { DIGEST } from "./image-reference.js";
import { makeLayer } from "./mounts.js";
import { restoredVolume } from "./volumes.js";

const baseSchema = z.object({ name: z.string(), digest: z.string().regex(DIGEST) });

/** The image under a root: its name in the template, and what that name stood for at the first start. */
type Base = z.infer<typeof baseSchema>;

/**
 * What an interactive sandbox has changed in its image: the upper layer of an overlay, deletions included. It lies
 * among the volumes, so every snapshot and salvage has it, and a copy of it is a root of its own.
 */
export class KeptRoot {
  readonly layer: string;
  /** The sandbox's /tmp, unless that is saved with its memory. */
  readonly tmp: string;
  readonly #directory: string;
  readonly #base: string;

  constructor(volumes: string) {
    // No volume's name can begin with a dot.
    this.#directory = join(volumes, ".root");
    this.layer = join(this.#directory, "layer");
    this.tmp = join(this.#directory, "tmp");
    this.#base = join(this.#directory, "image.json");
  }

  /**
   * The digest that a restored root must lie on, since its changes fit the files of that image. Undefined for a new
   * root, and for a template that names another image, which is how a user asks to move the changes onto that one.
   */
  async pinnedDigest(imageName: string): Promise<string | undefined> {
    const text = await readFile(this.#base, "utf8").catch(ignoring("ENOENT"));
    const base = text === undefined ? undefined : baseSchema.parse(JSON.parse(text));
    return base?.name === imageName ? base.digest : undefined;
  }

  /** Makes what was not restored. */
  async prepare(base: Base): Promise<void> {
    if (!(await restoredVolume(this.#directory, "/"))) await mkdir(this.#directory, { recursive: true });
    if (!(await restoredVolume(this.layer, "/"))) await makeLayer(this.layer);
    if (!(await restoredVolume(this.tmp, "/tmp"))) {
      await mkdir(this.tmp);
      await chmod(this.tmp, 0o1777);
    }
    await removeTree(this.#base);
    await writeFile(this.#base, JSON.stringify(base), { flush: true });
  }
}
