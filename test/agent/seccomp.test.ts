import { writeFileSync } from "node:fs";
import { release } from "node:os";
import { join } from "node:path";
import { expect } from "vitest";
import { readSeccompProfile, seccompFor } from "../../src/agent/drivers/oci/seccomp.js";
import { scratch } from "./scratch.js";
import { test } from "./support.js";

const ALLOW = "SCMP_ACT_ALLOW";
const ERRNO = "SCMP_ACT_ERRNO";
const [HERE, TOKEN] = process.arch === "x64" ? ["amd64", "SCMP_ARCH_X86_64"] : ["arm64", "SCMP_ARCH_AARCH64"];

function read(content: object | string | Buffer) {
  const file = join(scratch(), "profile.json");
  writeFileSync(file, content.constructor === Object ? JSON.stringify(content) : (content as string));
  return readSeccompProfile(file);
}

test("a profile in the OCI form is passed on as it is, however it was saved", async () => {
  const args = [{ index: 1, op: "SCMP_CMP_EQ", value: 2 }];
  const syscalls = [{ names: ["mkdir"], action: ERRNO, errnoRet: 13, args }];
  const profile = { defaultAction: ALLOW, architectures: [TOKEN], syscalls };
  const windows = `\uFEFF${JSON.stringify(profile, null, 2).replaceAll("\n", "\r\n")}`;
  for (const content of [profile, windows, Buffer.from(windows, "utf16le")])
    expect(seccompFor(await read(content), [])).toEqual(profile);
});

test("of a Docker profile, only the rules for this host and these capabilities are kept", async () => {
  const [major, minor] = release().split(".").map(Number);
  const conditions = {
    plain: { includes: {}, excludes: null },
    here: { includes: { arches: ["s390", HERE] } },
    elsewhere: { includes: { arches: ["s390"] } },
    notHere: { excludes: { arches: [HERE] } },
    held: { includes: { caps: ["CAP_KILL"] } },
    halfHeld: { includes: { caps: ["CAP_KILL", "CAP_SYS_ADMIN"] } },
    unlessEither: { excludes: { caps: ["CAP_KILL", "CAP_SYS_ADMIN"] } },
    unlessAdmin: { excludes: { caps: ["CAP_SYS_ADMIN"] } },
    thisKernel: { includes: { minKernel: `${major}.${minor}` } },
    laterKernel: { includes: { minKernel: `${major}.100` } },
    olderKernels: { excludes: { minKernel: "3.10" } },
  };
  const profile = await read({
    defaultAction: ERRNO,
    defaultErrno: "ENOSYS",
    archMap: [
      { architecture: "SCMP_ARCH_S390X", subArchitectures: null },
      { architecture: TOKEN, subArchitectures: ["SCMP_ARCH_X86"] },
    ],
    syscalls: Object.entries(conditions).map(([name, when]) => ({
      name,
      action: ALLOW,
      comment: "",
      ...when,
    })),
  });
  expect(seccompFor(profile, ["CAP_KILL"])).toEqual({
    defaultAction: ERRNO,
    defaultErrnoRet: 38,
    architectures: [TOKEN, "SCMP_ARCH_X86"],
    syscalls: ["plain", "here", "held", "unlessAdmin", "thisKernel"].map((name) => ({
      names: [name],
      action: ALLOW,
    })),
  });
});

test("a file that is no whole profile is refused", async () => {
  const withRule = (rule: object) => ({ defaultAction: ALLOW, syscalls: [{ action: ERRNO, ...rule }] });
  for (const [content, message] of [
    ["{}", "defaultAction: "],
    ['{"defaultAction": ', "JSON"],
    [{ defaultAction: ALLOW, syscall: [] }, '"syscall"'],
    [withRule({}), "syscalls[0]: must have either names or name"],
    [withRule({ names: ["mount "] }), "syscalls[0].names[0]: must be one word"],
    [withRule({ name: "mount", errno: "EWHAT" }), "syscalls[0].errno: "],
    [withRule({ name: "mount", args: [{ index: 0, op: "SCMP_CMP_EQ", value: 2 ** 63 }] }), "args[0].value: "],
    [" ".repeat(2 ** 20 + 1), "larger than 1 MiB"],
  ] as const)
    await expect(read(content)).rejects.toThrow(message);
});

test("an agent refuses a profile that its driver would not apply", async ({ host }) => {
  const flags = `--seccomp-profile default --data-dir ${host.directory}/w --snapshot-dir ${host.snapshots}`;
  expect(await host.run(`agent --name w --driver process ${flags}`)).toMatch(/^2 .*is for runc/s);
});
