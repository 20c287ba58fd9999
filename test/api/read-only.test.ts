import { expect, test } from "vitest";
import { ENDPOINTS } from "../support/endpoints.js";

test("the client's list of calls that are safe to repeat is the API's own; `npm run generate` writes it", async () => {
  const names = ENDPOINTS.filter(({ access }) => !access.changes).map(
    ({ method }) => `${method.parent.typeName}/${method.name}`,
  );
  await expect(`// Written by \`npm run generate\`, from the RPCs that are declared with \`reads\`.
export const READ_ONLY: ReadonlySet<string> = new Set([
${names
  .sort()
  .map((name) => `  "${name}",\n`)
  .join("")}]);
`).toMatchFileSnapshot("../../src/client/read-only.ts");
});
