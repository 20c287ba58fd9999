import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { type ImageConfig, readSettings, writeSettings } from "../../src/agent/drivers/oci/image-settings.js";
import { scratch } from "./scratch.js";

/** The settings of an image with this configuration, given what umoci would have made of it. */
async function settingsOf(config: ImageConfig["config"], umoci: object = {}) {
  const directory = scratch();
  const process = {
    env: ["TERM=xterm", "HOME=/home/app"],
    cwd: "work",
    user: { uid: 1, gid: 2, additionalGids: [3] },
  };
  mkdirSync(join(directory, "bundle"));
  writeFileSync(join(directory, "bundle/config.json"), JSON.stringify({ process, mounts: [], ...umoci }));
  await writeSettings(directory, { config });
  return readSettings(directory);
}

test("an image that says little gets Docker's defaults", async () => {
  expect(await settingsOf({ Entrypoint: [""] })).toEqual({
    entrypoint: [],
    cmd: [],
    env: [expect.stringMatching(/^PATH=\/usr\/local/), "HOME=/home/app"],
    cwd: "/work",
    user: { uid: 1, gid: 2, additionalGids: [2, 3] },
    volumes: [],
  });
});

test("an image's own PATH and HOME are kept", async () => {
  const Env = ["HOME=/data", "PATH=/bin"];
  expect((await settingsOf({ Env })).env).toEqual(Env);
});

test("an image's volumes come in a fixed order", async () => {
  const mounts = [
    { destination: "/b/", source: "none" },
    { destination: "/proc", source: "proc" },
    { destination: "a", source: "none" },
  ];
  expect((await settingsOf({}, { mounts })).volumes).toEqual(["/a", "/b"]);
});

test("an image for another platform is refused", async () => {
  const annotations = { "org.opencontainers.image.os": "windows" };
  await expect(settingsOf({}, { annotations })).rejects.toThrow("it is built for windows");
});
