import { mkdirSync } from "node:fs";
import { expect } from "vitest";
import { openShell, type Shell } from "../docs/shell.js";
import { test as base } from "./support.js";

type OpenMachine = (name: string, env?: Record<string, string>) => Promise<Shell>;

/**
 * A machine is a shell in `host.path(name)`, with a host name and a network of its own. That has only loopback, so the
 * usual ports are free and no packet can leave.
 */
export const test = base.extend<{ openMachine: OpenMachine }>({
  openMachine: async ({ host }, use) => {
    const shells: Shell[] = [];
    await use(async (name, env) => {
      const cwd = host.path(name);
      mkdirSync(cwd);
      const options = { cwd, env: { PATH: process.env.PATH, HOME: cwd, ...env } };
      const shell = openShell(options, ["unshare", "--net", "--mount", "--uts", "--ipc"]);
      shells.push(shell);
      await shell.run(`ip link set lo up; hostname ${name}`);
      return shell;
    });
    await Promise.all(shells.map((shell) => shell.close()));
  },
});

/**
 * Does what each fenced block of a page says: runs a script, replays a transcript, or saves a file under the name that
 * ends the sentence before it. A block that starts with `# On A and B:` is for those machines, and any other for the first.
 */
export async function follow(page: string, machines: Record<string, Shell>) {
  for (const [, before, language, block] of page.matchAll(/(?<=(.*)\n\n)```(\w+)\n([^]*?)^```$/gm)) {
    const names = /^# On (.*):/.exec(block)?.[1].split(" and ") ?? Object.keys(machines).slice(0, 1);
    await Promise.all(
      names.map((name) => {
        if (language === "sh") return machines[name].run(block);
        if (language === "console") return machines[name].replay(block);
        return save(machines[name], / as `(.*)`:$/.exec(before)![1], block);
      }),
    );
  }
}

export function save(machine: Shell, path: string, text: string) {
  return machine.run(`cat >${path} <<'SAVED'\n${text}SAVED`);
}

/** Replaces what a test cannot run. It fails if the page no longer has it. */
export function substitute(text: string, replacements: Record<string, string>) {
  for (const [written, run] of Object.entries(replacements)) {
    expect(text).toContain(written);
    text = text.replaceAll(written, run);
  }
  return text;
}
