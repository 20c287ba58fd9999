import type { Locator, Page } from "playwright-core";
import { expect } from "vitest";

export const open = (page: Page, berth, hash: string) => page.goto(`http://${berth.httpAddress}/${hash}`);
export const hashOf = (page: Page) => new URL(page.url()).hash;

export const section = (page: Page, name: string) => page.getByRole("region", { name, exact: true });
export const link = (within: Page | Locator, name: string) => within.getByRole("link", { name, exact: true });
export const button = (within: Page | Locator, name: string) =>
  within.getByRole("button", { name, exact: true });
export const heading = (page: Page, name: string) =>
  page.getByRole("heading", { name, level: 1, exact: true });
export const table = (page: Page, name: string) => page.getByRole("table", { name, exact: true });
export const rowNames = (page: Page, name: string) => table(page, name).getByRole("rowheader");
export const column = (page: Page, name: string, title: string) =>
  table(page, name).locator(`td[data-label="${title}"]`);
export const actions = (page: Page) => page.getByRole("group", { name: "Actions" });
export const focused = (page: Page) => page.locator(":focus");

/** The text of each match, polled until an assertion on it holds. */
export const texts = (locator: Locator) => expect.poll(() => locator.allTextContents());
/** The text of all matches together. */
export const text = (locator: Locator) =>
  expect.poll(async () => (await locator.allTextContents()).join("\n"));

/** Presses one of the open dialog's buttons. */
export const answer = (page: Page, name: string) => button(page.getByRole("dialog"), name).click();

export async function goTo(page: Page, name: string) {
  await page.getByRole("search").getByRole("textbox").fill(name);
  await page.keyboard.press("Enter");
}

/** From here on, the function that it returns says how often the page has been loaded again. */
export function countReloads(page: Page) {
  let reloads = 0;
  page.on("domcontentloaded", () => reloads++);
  return () => reloads;
}

/** Fails if the page, a table or a dialog would have to be scrolled sideways. */
export async function expectNothingAside(page: Page) {
  const tooWide = await page
    .locator("html, .scroll, dialog")
    .evaluateAll((all) =>
      all.filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.textContent),
    );
  expect(tooWide).toEqual([]);
}
