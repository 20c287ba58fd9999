// Back and Forward return to the scroll position and the link that the reader left. The browser cannot do that
// itself, since a view is short and has no links until its data arrives.

interface Position {
  readonly top: number;
  /** The link that had the focus, and how many links to the same address came before it. */
  readonly href: string | undefined;
  readonly index: number;
}

/** Browsers keep fewer entries than this. */
const ENTRIES_MAX = 200;

const positions = new Map<number, Position>();
let entry = currentEntry();
let restoring: MutationObserver | undefined;

history.scrollRestoration = "manual";
for (const type of ["wheel", "pointerdown", "keydown"]) addEventListener(type, () => restoring?.disconnect());

/** Call it when the address has changed, and before the new view is drawn. */
export function switchEntry(): void {
  const focused = document.activeElement;
  const href = focused instanceof HTMLAnchorElement ? focused.href : undefined;
  positions.set(entry, { top: scrollY, href, index: linksTo(href).findIndex((link) => link === focused) });
  for (const old of [...positions.keys()].slice(0, -ENTRIES_MAX)) positions.delete(old);

  entry = currentEntry();
  restoring?.disconnect();
  const position = positions.get(entry);
  if (!position) return;
  restoring = new MutationObserver((_, observer) => {
    linksTo(position.href)[position.index]?.focus({ preventScroll: true });
    scrollTo(0, position.top);
    if (!document.querySelector("[aria-busy=true]")) observer.disconnect();
  });
  restoring.observe(document.body, { subtree: true, childList: true, attributeFilter: ["aria-busy"] });
}

/** Gives the history's current entry an id, if it has none yet. */
function currentEntry(): number {
  if (typeof history.state !== "number") history.replaceState(Math.random(), "");
  return history.state as number;
}

function linksTo(href: string | undefined): HTMLElement[] {
  return [...document.links].filter((link) => link.href === href);
}
