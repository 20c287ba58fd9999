import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { addRealImage } from "./real-images.js";

const PIP = "/usr/lib/python3/dist-packages/pip";
const GIT_HTTP = "/usr/lib/git-core/git-remote-http";

/**
 * Makes the layout `python` with this host's Node, npm, pip, git and curl as well. Like a real image, it names a
 * resolver that a sandbox cannot reach, and trusts some authority: here, `authority` alone.
 */
export function addDeveloperImage(images: string, authority: string) {
  const scratch = mkdtempSync(join(tmpdir(), "berth-image-"));
  const tree = join(scratch, "tree");
  const copy = (from: string, to = from) =>
    cpSync(realpathSync(from), join(tree, to), { recursive: true, dereference: true });
  const shell = (script: string) => execFileSync("sh", ["-ec", script], { cwd: scratch, encoding: "utf8" });
  try {
    const programs = ["/usr/bin/git", "/usr/bin/curl", GIT_HTTP];
    const libraries = shell(`ldd ${programs.join(" ")} "${process.execPath}"`).match(/\/\S+(?= \()/g)!;
    for (const path of new Set([...programs, ...libraries, PIP])) copy(path);
    copy(process.execPath, "usr/bin/node");
    copy(join(dirname(realpathSync(shell("command -v npm").trim())), ".."), "usr/lib/npm");
    symlinkSync("../lib/npm/bin/npm-cli.js", join(tree, "usr/bin/npm"));
    symlinkSync("/bin/env", join(tree, "usr/bin/env"));
    symlinkSync(GIT_HTTP, join(tree, `${GIT_HTTP}s`));
    symlinkSync("/usr/bin/git", join(tree, dirname(GIT_HTTP), "git"));
    mkdirSync(join(tree, "etc/ssl/certs"), { recursive: true });
    writeFileSync(join(tree, "etc/ssl/certs/ca-certificates.crt"), authority);
    writeFileSync(join(tree, "etc/resolv.conf"), "nameserver 192.0.2.1\n");
    addRealImage(images, "python");
    shell("tar -cf layer.tar --numeric-owner -C tree $(ls tree)");
    const image = `${join(images, "python")}:latest`;
    execFileSync("umoci", ["raw", "add-layer", "--image", image, join(scratch, "layer.tar")]);
  } finally {
    rmSync(scratch, { recursive: true });
  }
}
