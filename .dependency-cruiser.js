/** Each folder of `src/`, and the folders that it may import. */
const LAYERS = {
  model: [],
  network: ["model"],
  pki: ["model"],
  guest: ["model"],
  tracing: ["model"],
  store: ["model"],
  scheduler: ["model"],
  ledger: ["model", "store"],
  domain: ["model", "ledger", "scheduler"],
  control: ["model", "tracing", "pki", "store", "ledger", "scheduler", "domain"],
  api: ["model", "pki", "store", "ledger", "scheduler", "domain", "control"],
  server: ["model", "tracing", "network", "pki", "store", "ledger", "scheduler", "domain", "control", "api"],
  client: ["model", "tracing", "network", "pki", "guest"],
  agent: ["model", "tracing", "network", "pki", "client"],
  gateway: ["model", "tracing", "network", "client"],
  kubernetes: ["model", "network", "client", "agent"],
  cli: ["model", "tracing", "network", "pki", "client", "agent", "gateway", "kubernetes", "api/validation"],
};

/** These run a server or a gateway, or open the store. The rest of the CLI reaches the server through its API alone. */
const SERVER_COMMANDS =
  "^src/cli/(store-options|commands/(serve|gateway|store|demo|dev|dev-run|token))\\.ts$";

function only(name, from, folders) {
  return { name, severity: "error", from, to: { path: "^src/", pathNot: `^src/(${folders.join("|")})/` } };
}

export default {
  forbidden: [
    { name: "no-cycle", severity: "error", from: {}, to: { circular: true } },
    ...Object.entries(LAYERS).map(([folder, below]) =>
      only(`layer-${folder}`, { path: `^src/${folder}/`, pathNot: SERVER_COMMANDS }, [folder, ...below]),
    ),
    only("layer-web", { path: "^web/" }, ["model", "client"]),
    {
      name: "folder-has-no-layer",
      severity: "error",
      from: { path: "^src/[^/]+/", pathNot: `^src/(${Object.keys(LAYERS).join("|")})/` },
      to: {},
    },
    {
      name: "rules-do-no-io",
      severity: "error",
      from: { path: "^src/(domain|scheduler)/" },
      to: { pathNot: "^(src|gen)/|node_modules/(@bufbuild/protobuf|lru-cache)/" },
    },
    {
      name: "page-runs-in-a-browser",
      severity: "error",
      from: { path: "^web/src/" },
      to: { dependencyTypes: ["core"] },
    },
  ],
  options: {
    // Counts imports of types too.
    tsPreCompilationDeps: true,
    doNotFollow: "node_modules",
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "node", "default"] },
  },
};
