import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { describe, expect } from "vitest";
import { ContainerSchema } from "../../gen/ateapi/template_pb.js";
import { Bundle } from "../../src/agent/drivers/oci/bundle.js";
import { ImageCache } from "../../src/agent/drivers/oci/image-cache.js";
import { parseImageReference } from "../../src/agent/drivers/oci/image-reference.js";
import type { Berth } from "../support/berth.js";
import { ref } from "../support/driver.js";
import { addLayer } from "./image.js";
import { CLASSES, test } from "./support.js";

/** As the first process got it, since the shell and the server add to theirs. */
const ENVIRONMENT = "tr '\\0' '\\n' </proc/1/environ | sort";
const DOCKER_PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

async function switchTemplate(berth: Berth, name: string, template: string) {
  const { metadata } = await berth.getActor(name);
  await berth.control.updateActor({ actor: { metadata, actorTemplate: ref(template) } });
}

describe.for(CLASSES)("under %s", (driver) => {
  test("the image's environment is taken as it is, with Docker's defaults", async ({ host }) => {
    const own = ["HOME=/data", "PATH=/bin", "HOSTNAME=mine", "EMPTY=", "SUM=1+1=2"];
    host.buildImage("own", { config: own.map((entry) => `--config.env=${entry}`) });
    host.buildImage("homeless", { user: "1234" });
    await host.agent("w", driver);
    const cases = {
      own,
      counter: ["HOME=/www", "HOSTNAME=sandbox", DOCKER_PATH],
      homeless: ["HOME=/", "HOSTNAME=sandbox", DOCKER_PATH],
    };
    for (const [name, env] of Object.entries(cases)) {
      await host.running(name, driver, { image: `oci:${name}` });
      expect((await host.inside(name, ENVIRONMENT)).split("\n")).toEqual([...env, "FROM=image"].sort());
    }
  });

  test("every form of user gets Docker's ids, and may listen on port 80", async ({ host }) => {
    await host.agent("w", driver);
    const cases = {
      "": "0 0 0",
      app: "1000 1000 1000 60",
      "1000": "1000 1000 1000 60",
      "app:staff": "1000 50 50",
      "1234": "1234 0 0",
      "1234:77": "1234 77 77",
    };
    for (const [index, [user, ids]] of Object.entries(cases).entries()) {
      const name = `user-${index}`;
      host.buildImage(name, { user, config: ["--config.env=PORT=80"] });
      addLayer(join(host.images, name), "mkdir etc; printf 'staff:x:50:\\nvideo:x:60:app\\n' >etc/group");
      const wakeupProbe = { httpGet: { path: "/ready", port: 80 } };
      await host.running(name, driver, { image: `oci:${name}`, wakeupProbe });
      expect(await host.inside(name, "echo $(id -u) $(id -g) $(id -G)")).toBe(ids);
    }
  });

  test("a working directory is made where it is missing, and keeps the image's files", async ({
    berth,
    host,
  }) => {
    const outside = host.path("outside");
    mkdirSync(outside);
    await host.agent("w", driver);
    const cases = [
      ["/not/there", "", "/not/there"],
      ["/tmp/work", "", "/tmp/work new"],
      ["/tmp/a/b", "mkdir -p tmp/a/b; touch tmp/a/b/old; chown 1000 tmp/a/b", "/tmp/a/b new old"],
      ["/var/data/a/b", "", "/var/data/a/b new"],
      ["/link/b", "ln -s ../../var/data/a link", "/var/data/a/b new"],
    ] as const;
    for (const [index, [cwd, layer, seen]] of cases.entries()) {
      const name = `cwd-${index}`;
      host.buildImage(name, { config: [`--config.workingdir=${cwd}`, "--config.volume=/state"] });
      if (layer) addLayer(join(host.images, name), layer);
      await host.running(name, driver, { image: `oci:${name}` });
      const look = 'cd "$STARTED_IN"; touch new 2>/dev/null; echo $PWD $(ls)';
      expect(await host.inside(name, look)).toBe(seen);
      await berth.suspend(name);
      await berth.resume(name);
      expect(await host.inside(name, 'cd "$STARTED_IN"; echo $PWD $(ls)')).toBe(seen);
    }

    host.buildImage("link", {
      config: ["--config.workingdir=/state/link/b", "--config.volume=/state", "--config.volume=/host"],
    });
    addLayer(
      join(host.images, "link"),
      `mkdir state; ln -s '${outside}' state/link; ln -s '${outside}' host`,
    );
    writeFileSync(join(outside, "of-the-host"), "");
    await host.running("link", driver, { image: "oci:link" });
    expect(await host.inside("link", "ls /host/")).toBe("b");
    expect(host.list("outside")).toEqual(["of-the-host"]);

    host.buildImage("loop", { config: ["--config.workingdir=/loop"] });
    addLayer(join(host.images, "loop"), "ln -s loop loop");
    expect(await host.failedStart("loop", driver, { image: "oci:loop" })).toMatch(
      /^ImageInvalid: .*form a loop/,
    );
  });

  test("an image's volumes start with its files, and outlast it", async ({ berth, host }) => {
    const build = (edition: string) => {
      const volumes = ["/state", "/state/inner", "/empty", "/var/data/db", "/tmp", "/proc", "/www/ready"];
      host.buildImage("stateful", { config: volumes.map((path) => `--config.volume=${path}`) });
      addLayer(
        join(host.images, "stateful"),
        `mkdir state; echo ${edition} >state/seed; chown -R 1000 state`,
      );
    };
    build("first");
    await host.agent("w", driver);
    await Promise.all(["a", "b"].map((name) => host.running(name, driver, { image: "oci:stateful" })));
    const write = "echo more >>/state/seed; touch /empty/x; mkdir /var/data/db; touch /var/data/db/x";
    expect(await host.inside("a", write)).toBe("");
    expect(await host.inside("b", "cat /state/seed")).toBe("first");
    const look = "echo $(cat /state/seed) $(find /empty /var/data -type f)";
    expect(await host.count("a")).toBe(1);
    await berth.suspend("a");
    await berth.resume("a");
    expect(await host.inside("a", look)).toBe("first more /empty/x /var/data/db/x");
    expect(await host.count("a")).toBe(driver === "gvisor" ? 2 : 1);

    await berth.suspend("a");
    build("second");
    await host.actor("next", driver, { image: "oci:stateful" });
    await switchTemplate(berth, "a", "next");
    await berth.resume("a");
    expect(await host.inside("a", look)).toBe("first more /empty/x /var/data/db/x");
  });

  test("a volume goes to the image's new user, but for what the workload gave to others", async ({
    berth,
    host,
  }) => {
    host.buildImage("root", { user: "root" });
    await host.agent("w", driver);
    await host.actor("app", driver);
    await host.running("root", driver, { image: "oci:root" });
    const runAs = async (template: string, script: string) => {
      await berth.suspend("root");
      await switchTemplate(berth, "root", template);
      await berth.resume("root");
      return host.inside("root", `cd /var/data; ${script}; echo $(stat -c %n=%u:%g . *)`);
    };
    const make =
      "cd /var/data; touch own group other; chgrp 50 group; chown 33:33 other; ln -s /bin/busybox link";
    expect(await host.inside("root", make)).toBe("");
    const handedOver = ".=1000:1000 group=1000:50 link=1000:1000 other=33:33 own=1000:1000";
    expect(await runAs("app", "echo x >>own")).toBe(handedOver);
    expect(await host.inside("root", "stat -c %u /bin/busybox")).toBe("0");
    expect(await runAs("root", "touch root")).toBe(`${handedOver} root=0:0`);
    expect(await runAs("app", "echo x >>root")).toBe(`${handedOver} root=1000:1000`);
  });
});

test("a checkpoint that has no init, as Berth 0.1 took them, gets no mount for the image", async ({
  host,
}) => {
  host.buildImage("stateful", { config: ["--config.volume=/state", "--config.workingdir=/tmp/work"] });
  const cache = await ImageCache.open(host.path("cache"), { imageDir: host.images });
  const task = { signal: new AbortController().signal, progress: () => undefined };
  const image = await cache.acquire(parseImageReference("oci:stateful"), task);
  const imageMounts = async (...files: string[]) => {
    const bundle = new Bundle(host.path("bundle"));
    mkdirSync(bundle.memory, { recursive: true });
    for (const name of files) writeFileSync(join(bundle.memory, name), "");
    try {
      const launch = { container: create(ContainerSchema), volumes: [], image };
      await bundle.assemble(launch, { tools: host.path("tools"), cgroup: "/" }, task);
      return readFileSync(join(bundle.directory, "config.json"), "utf8").match(
        /(?<="destination":")\/(state|tmp\/work)/g,
      );
    } finally {
      await bundle.remove();
    }
  };
  expect(await imageMounts("init")).toEqual(["/state", "/tmp/work"]);
  expect(await imageMounts()).toBeNull();
});

test("a later layer replaces and removes the files of an earlier one", async ({ host }) => {
  const layout = join(host.images, "counter");
  addLayer(layout, "mkdir -p app/emptied; touch app/removed app/emptied/old; echo old >app/replaced");
  addLayer(
    layout,
    "mkdir -p app/emptied; cd app; touch .wh.removed emptied/.wh..wh..opq emptied/new; echo new >replaced; cd ..",
  );
  await host.agent("w", "runc");
  await host.running("a", "runc");
  const look = "cd /app; echo $(find . -type f | sort) $(cat replaced)";
  expect(await host.inside("a", look)).toBe("./emptied/new ./replaced new");
});
