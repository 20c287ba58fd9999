import { expect } from "vitest";
import { codeBlock, read, ROOT } from "../docs/pages.js";
import { addRealImage } from "./real-images.js";
import { follow, save, substitute, test } from "./tutorial-machines.js";

const LINK_CLONE = `mkdir node_modules && ln -s '${ROOT}' node_modules/berth`;

test("the tutorial gives each user a sandbox, which sleeps and wakes as the page shows", async ({
  host,
  openMachine,
}) => {
  addRealImage(host.images, "python");
  host.removeSandboxesOf("laptop/workspaces/data/worker");
  const page = substitute(read("docs/tutorials/sandbox-per-user.md"), {
    "npm install /path/to/berth": LINK_CLONE,
    "docker://docker.io/library/python:3.12": "oci:../../images/python:latest",
  });
  await follow(page, { laptop: await openMachine("laptop") });
  expect(host.list("laptop/workspaces/data/worker/sandboxes")).toEqual([]);
});

test("the README's way to a real sandbox runs its command and its program", async ({ host, openMachine }) => {
  addRealImage(host.images, "python");
  host.removeSandboxesOf("laptop/data/worker");
  const laptop = await openMachine("laptop");
  await laptop.run(`${LINK_CLONE}\nberth dev --data-dir data --image-dir ../images >dev.log 2>&1 &`);
  await expect.poll(() => laptop.run("cat dev.log || true")).toContain("Ctrl-C");

  const [commands] = /^berth run [^`]*/m.exec(read("README.md"))!;
  expect(await laptop.run(substitute(commands, { "python:3.12": "oci:python" }))).toBe(
    "42\ntemplate py created\n",
  );
  await save(laptop, "hello.mjs", codeBlock("README.md", "ts"));
  expect(await laptop.run("node hello.mjs")).toBe("hello\n\n");
});
