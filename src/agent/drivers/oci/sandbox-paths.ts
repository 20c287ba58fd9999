import { readlink } from "node:fs/promises";
import { join, relative } from "node:path";
import { ignoring } from "../../host/files.js";

/** The kernel's own bound on the links in one path. */
const LINKS_MAX = 40;

export function isWithin(path: string, directory: string): boolean {
  return path === directory || path.startsWith(`${directory}/`);
}

/**
 * Finds a sandbox's paths on the host. Images and volumes hold links, which the host would follow out of the
 * sandbox, so every path goes through `resolve` first. That is safe only while the sandbox does not run.
 */
export class SandboxPaths {
  readonly #root: string;
  /** The directory of the host at each mount point. */
  readonly #mounts = new Map<string, string>();

  constructor(root: string) {
    this.#root = root;
  }

  mount(resolved: string, source: string): void {
    this.#mounts.set(resolved, source);
  }

  isMounted(resolved: string): boolean {
    return [...this.#mounts.keys()].some((point) => isWithin(resolved, point));
  }

  onHost(resolved: string): string {
    const [innermost] = [...this.#mounts]
      .filter(([point]) => isWithin(resolved, point))
      .sort(([a], [b]) => b.length - a.length);
    const [point, source] = innermost ?? ["/", this.#root];
    return join(source, relative(point, resolved));
  }

  /** The same place, by a path that has no link in it. It need not exist. */
  async resolve(path: string): Promise<string> {
    const names = path.split("/");
    let resolved = "/";
    let links = 0;
    for (let name = names.shift(); name !== undefined; name = names.shift()) {
      const next = join(resolved, name);
      const target = await readlink(this.onHost(next)).catch(ignoring("EINVAL", "ENOENT", "ENOTDIR"));
      if (target === undefined) resolved = next;
      else if (++links > LINKS_MAX) throw new Error(`the links in ${path} form a loop`);
      else {
        names.unshift(...target.split("/"));
        if (target.startsWith("/")) resolved = "/";
      }
    }
    return resolved;
  }
}
