import { readFileSync } from "node:fs";

/** Variables with this prefix are settings of the guest, and no command sees them. */
const OWN = "BERTH_GUEST_";
/**
 * Commands see `BERTH_GUEST_PASS_NAME` as `NAME`. Whoever starts the guest hides under this prefix the
 * variables that would change how Node runs, such as NODE_OPTIONS and LD_PRELOAD.
 */
const PASSED = `${OWN}PASS_`;

/** The environment of the entrypoint, on which every command's is built. */
export function workloadEnvironment(): Record<string, string> {
  const all = variablesOfThisRun();
  const passed = all.filter(([name]) => name.startsWith(PASSED));
  return Object.fromEntries([
    ...all.filter(([name]) => !name.startsWith(OWN)),
    ...passed.map(([name, value]) => [name.slice(PASSED.length), value] as const),
  ]);
}

/**
 * The guest's own may be another actor's, if it was restored from a snapshot. So whoever starts it can name a JSON
 * file of `NAME=VALUE` entries, and write that again at each restore.
 */
function variablesOfThisRun(): (readonly [string, string])[] {
  const { BERTH_GUEST_ENVIRONMENT: file, HOME } = process.env;
  if (!file) return Object.entries(process.env as Record<string, string>);
  // A runtime adds HOME by itself, if the image sets none.
  const entries = [
    ...(HOME ? [`HOME=${HOME}`] : []),
    ...(JSON.parse(readFileSync(file, "utf8")) as string[]),
  ];
  return entries.map((entry) => {
    const [name = "", ...value] = entry.split("=");
    return [name, value.join("=")];
  });
}
