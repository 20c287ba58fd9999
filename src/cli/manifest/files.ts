import { readdir, realpath, stat } from "node:fs/promises";
import { join } from "node:path";

const MANIFEST_NAME = /\.(ya?ml|json)$/i;

/** Puts in the place of each directory the manifests in and below it, leaving out what is hidden, such as `.git`. */
export async function manifestFiles(paths: readonly string[]): Promise<string[]> {
  const files: string[][] = [];
  for (const path of paths) {
    const found = path !== "-" && (await isDirectory(path)) ? await filesBelow(path) : [path];
    if (found.length === 0) throw new Error(`${path} holds no .yaml, .yml or .json file`);
    files.push(found);
  }
  return files.flat();
}

/** Each directory is read once, however many links lead to it, so a link to a parent makes no loop. */
async function filesBelow(directory: string, visited = new Set<string>()): Promise<string[]> {
  const real = await realpath(directory);
  if (visited.has(real)) return [];
  visited.add(real);
  const files: string[] = [];
  for (const name of (await readdir(directory)).sort()) {
    const path = join(directory, name);
    if (name.startsWith(".")) continue;
    if (await isDirectory(path)) files.push(...(await filesBelow(path, visited)));
    else if (MANIFEST_NAME.test(name)) files.push(path);
  }
  return files;
}

/** What cannot be looked at counts as a file, whose reader then says what is wrong. */
function isDirectory(path: string): Promise<boolean> {
  return stat(path).then(
    (stats) => stats.isDirectory(),
    () => false,
  );
}
