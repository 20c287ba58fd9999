import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { PAGES, read, ROOT } from "./pages.js";

const proseOf = (page: string) => read(page).replace(/^ *```[^]*?^ *```/gm, "");

/** As GitHub makes them from the headings. */
function anchorsOf(page: string) {
  return (proseOf(page).match(/(?<=^#+ ).*/gm) ?? []).map((heading) =>
    heading
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );
}

function resolves(page: string, link: string) {
  const [path, anchor] = link.split("#");
  const target = path ? join(dirname(page), path) : page;
  return existsSync(join(ROOT, target)) && (anchor === undefined || anchorsOf(target).includes(anchor));
}

test("every relative link leads to a file, and every anchor to a heading", () => {
  const tried = ["../LICENSE", "none.md", "#the-class-rule", "#none", "api.md#none"];
  expect(tried.filter((link) => resolves("docs/concepts.md", link))).toEqual([
    "../LICENSE",
    "#the-class-rule",
  ]);

  const links = PAGES.flatMap((page) =>
    (proseOf(page).match(/(?<=\]\()(?!https?:)[^)\s]+/g) ?? []).map((link) => ({ page, link })),
  );
  expect(links).toContainEqual({ page: "README.md", link: "docs/concepts.md" });
  expect(links.filter(({ page, link }) => !resolves(page, link))).toEqual([]);
});
