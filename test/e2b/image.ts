import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { addLayer } from "../sandboxes/image.js";
import { buildRealImage } from "../sandboxes/real-image.js";

const ADD_BASH_AND_GIT = String.raw`
core=/usr/lib/git-core
programs="/bin/bash /usr/bin/git $core/git-remote-http"
cp --parents --dereference $programs $(ldd $programs | grep -o '/[^ ]* (' | tr -d '(' | sort -u) .
for name in git git-upload-pack git-receive-pack; do ln -s /usr/bin/git .$core/$name; done
mkdir -p usr/share/git-core/templates root`;

/** Makes the layout `python`, with this host's Python, bash and git. Like most images it has root and no `user`. */
export function buildBaseImage(images: string) {
  buildRealImage(images, "python");
  const layout = join(images, "python");
  addLayer(layout, ADD_BASH_AND_GIT);
  const image = ["--image", `${layout}:latest`];
  execFileSync("umoci", ["config", ...image, "--tag=app"]);
  execFileSync("umoci", ["config", ...image, "--config.user=root"]);
}
