import type { MessageInitShape } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { capabilitiesOf } from "../../src/agent/drivers/oci/capabilities.js";
import type { ImageSettings } from "../../src/agent/drivers/oci/image-settings.js";
import { type HostPaths, INIT_PATH, ociSpec, TUNNEL_USER } from "../../src/agent/drivers/oci/oci-spec.js";
import { ContainerSchema, create } from "../../src/index.js";

const IMAGE = {
  entrypoint: ["entry"],
  cmd: ["default"],
  env: ["A=image", "B=image"],
  cwd: "/",
  user: { uid: 0, gid: 0 },
};

function specOf(
  container: MessageInitShape<typeof ContainerSchema>,
  image: Partial<ImageSettings> = {},
  paths: Partial<HostPaths> = {},
) {
  const host = { volumes: [], tools: "/tools", cgroup: "/cgroup", ...paths };
  return ociSpec(create(ContainerSchema, container), { ...IMAGE, ...image }, host) as {
    process: Record<string, unknown>;
    mounts: { destination: string; source: string }[];
  };
}

test.for([
  [{}, ["entry", "default"]],
  [{ args: ["given"] }, ["entry", "given"]],
  [{ command: ["own"] }, ["own"]],
  [{ command: ["own"], args: ["given"] }, ["own", "given"]],
])("a container with %j runs %j under the init", ([container, words]) => {
  expect(specOf(container).process.args).toEqual([INIT_PATH, "--", ...words]);
});

test("the template's environment wins over the image's", () => {
  expect(specOf({ env: [{ name: "B", value: "x=y" }] }).process.env).toEqual([
    "HOSTNAME=sandbox",
    "A=image",
    "B=x=y",
  ]);
});

test("an image with no command, or with the tunnel's user, is refused", () => {
  expect(() => specOf({}, { entrypoint: [], cmd: [] })).toThrow("has a command");
  expect(() => specOf({}, { user: { uid: TUNNEL_USER, gid: 0 } })).toThrow("kept for the tunnel");
});

test("a volume at /tmp takes the place of the sandbox's own", () => {
  const { mounts } = specOf({}, {}, { volumes: [{ destination: "/tmp", source: "/volume" }] });
  expect(mounts.filter(({ destination }) => destination === "/tmp")).toMatchObject([{ source: "/volume" }]);
});

test("only root holds its capabilities", () => {
  const container = { securityContext: { capabilities: { drop: ["ALL"], add: ["KILL"] } } };
  const held = (uid: number) => specOf(container, { user: { uid, gid: 0 } }).process.capabilities;
  expect(held(0)).toMatchObject({ bounding: ["CAP_KILL"], effective: ["CAP_KILL"] });
  expect(held(1000)).toEqual({ bounding: ["CAP_KILL"], permitted: [], effective: [] });
});

test.for([
  [{}, ["CAP_CHOWN"]],
  [{ add: ["cap_sys_admin"] }, ["CAP_CHOWN", "CAP_SYS_ADMIN"]],
  [{ add: ["ALL"], drop: ["CHOWN"] }, ["CAP_SYS_ADMIN"]],
  [{ add: ["ALL"], drop: ["ALL"] }, []],
  [{ add: ["SYS_ADMIN"], drop: ["SYS_ADMIN"] }, ["CAP_CHOWN"]],
])("of CHOWN and SYS_ADMIN, %j leaves %j", ([capabilities, held]) => {
  expect(capabilitiesOf(capabilities).filter((name) => /CHOWN|SYS_ADMIN/.test(name))).toEqual(held);
});
