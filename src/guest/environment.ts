/** Variables with this prefix are settings of the guest, and no command sees them. */
const OWN = "BERTH_GUEST_";
/**
 * Commands see `BERTH_GUEST_PASS_NAME` as `NAME`. Whoever starts the guest hides under this prefix the
 * variables that would change how Node runs, such as NODE_OPTIONS and LD_PRELOAD.
 */
const PASSED = `${OWN}PASS_`;

/** The environment of the entrypoint, on which every command's is built. */
export function workloadEnvironment(): Record<string, string> {
  const all = Object.entries(process.env as Record<string, string>);
  const passed = all.filter(([name]) => name.startsWith(PASSED));
  return Object.fromEntries([
    ...all.filter(([name]) => !name.startsWith(OWN)),
    ...passed.map(([name, value]) => [name.slice(PASSED.length), value] as const),
  ]);
}
