import { execFileSync } from "node:child_process";
import {
  copyFileSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export const IMAGE_PROBE = { httpGet: { path: "/ready", port: 8080 } };

/** The count is a variable of the first process, and is in no file. */
const COUNTER = `#!/bin/sh
echo "started with $* in $PWD"
mkfifo /tmp/ask /tmp/answer
exec 3<>/tmp/ask 4<>/tmp/answer
STARTED_IN=$(pwd -P) httpd -p \${PORT:-8080} -h /www
count=0
while read -r word <&3 && [ "$word" != quit ]; do
  count=$((count + 1))
  echo $count >&4
done
`;
const CGI = '#!/bin/sh\nprintf "Content-Type: text/plain\\r\\n\\r\\n"\n';

interface ImageOptions {
  tag?: string;
  user?: string;
  /** What `/ready` answers. */
  edition?: string;
  /** More flags for `umoci config`. */
  config?: string[];
}

/**
 * Adds a busybox image to an OCI layout, which it makes if need be, and gives the image's digest. The image
 * serves `GET /ready`, `GET /cgi-bin/count` and `POST /cgi-bin/run`, which runs its body as a script.
 */
export function buildTestImage(layout: string, options: ImageOptions = {}): string {
  const { tag = "latest", user = "app", edition = "1" } = options;
  const root = mkdtempSync(join(tmpdir(), "berth-image-"));
  const umoci = (...args: string[]) => execFileSync("umoci", args, { stdio: "pipe" });
  const files = {
    "bin/counter": COUNTER,
    "etc/passwd": "root:x:0:0::/:/bin/sh\napp:x:1000:1000::/www:/bin/sh\n",
    "etc/group": "root:x:0:\napp:x:1000:\nstaff:x:50:\n",
    "www/ready": edition,
    "www/cgi-bin/count": `${CGI}echo >/tmp/ask\nhead -n 1 /tmp/answer\n`,
    "www/cgi-bin/run": `${CGI}eval "$(head -c "$CONTENT_LENGTH")" 2>&1\n`,
  };
  try {
    const tree = join(root, "tree");
    for (const path of ["bin", "etc", "www/cgi-bin"]) mkdirSync(join(tree, path), { recursive: true });
    for (const [path, text] of Object.entries(files)) writeFileSync(join(tree, path), text, { mode: 0o755 });
    copyFileSync("/bin/busybox", join(tree, "bin/busybox"));
    for (const name of execFileSync("/bin/busybox", ["--list"], { encoding: "utf8" }).trim().split("\n"))
      if (name !== "busybox") symlinkSync("busybox", join(tree, "bin", name));

    const image = ["--image", `${layout}:${tag}`];
    if (!existsSync(layout)) umoci("init", "--layout", layout);
    umoci("new", ...image);
    umoci("insert", ...image, tree, "/");
    const config = {
      entrypoint: "/bin/counter",
      cmd: "the-default",
      env: "FROM=image",
      workingdir: "/www",
      user,
    };
    const flags = Object.entries(config).map(([key, value]) => `--config.${key}=${value}`);
    umoci("config", ...image, ...flags, ...(options.config ?? []));
    return digestOfTag(layout, tag);
  } finally {
    rmSync(root, { recursive: true });
  }
}

/** Adds a layer to the tag `latest`, of what a script makes in an empty directory. */
export function addLayer(layout: string, script: string): void {
  const root = mkdtempSync(join(tmpdir(), "berth-layer-"));
  try {
    const pack = `mkdir tree; cd tree; ${script}; tar -cf ../layer.tar --numeric-owner *`;
    execFileSync("sh", ["-ec", pack], { cwd: root });
    execFileSync("umoci", ["raw", "add-layer", "--image", `${layout}:latest`, join(root, "layer.tar")]);
  } finally {
    rmSync(root, { recursive: true });
  }
}

function digestOfTag(layout: string, tag: string): string {
  const { manifests } = JSON.parse(readFileSync(join(layout, "index.json"), "utf8")) as {
    manifests: { digest: string; annotations: Record<string, string> }[];
  };
  return manifests.find(({ annotations }) => annotations["org.opencontainers.image.ref.name"] === tag)!
    .digest;
}
