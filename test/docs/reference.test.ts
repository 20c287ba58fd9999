import { expect, test } from "vitest";
import { cliPage } from "./reference/cli.js";
import { metricsPage } from "./reference/metrics.js";
import { rpcsPage } from "./reference/rpcs.js";

test.for([
  ["cli.md", cliPage],
  ["rpcs.md", rpcsPage],
  ["metrics.md", metricsPage],
] as const)(
  "docs/reference/%s matches the source; `npm run generate` writes it",
  async ([name, generate]) => {
    await expect(generate()).toMatchFileSnapshot(`../../docs/reference/${name}`);
  },
);
