import { writeFileSync } from "node:fs";
import { expect } from "vitest";

interface Spawned {
  exited: Promise<unknown>;
  kill(signal: NodeJS.Signals): Promise<unknown>;
  output: () => string;
}

interface Host {
  images: string;
  path(name: string): string;
  spawn(program: string, args: string[]): Spawned;
}

/** A registry on loopback, with no TLS, which ends with the host. */
export async function startRegistry(host: Host) {
  const storage = { filesystem: { rootdirectory: host.path("registry") } };
  const config = { version: "0.1", storage, http: { addr: "127.0.0.1:0" } };
  writeFileSync(host.path("registry.yml"), JSON.stringify(config));
  const registry = host.spawn("docker-registry", ["serve", host.path("registry.yml")]);
  await expect.poll(registry.output).toContain("listening on");
  const address = /listening on (127\.0\.0\.1:\d+)/.exec(registry.output())![1]!;

  /** Copies `LAYOUT:TAG` of the host's images, and gives its name in the registry. */
  const push = async (source: string, name: string, ...flags: string[]) => {
    const names = [`oci:${host.images}/${source}`, `docker://${address}/${name}`];
    const copy = host.spawn("skopeo", ["copy", "--dest-tls-verify=false", ...flags, ...names]);
    expect(await copy.exited, copy.output()).toBe(0);
    return `${address}/${name}`;
  };
  return { ...registry, address, push };
}
