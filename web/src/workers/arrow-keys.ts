import type { TargetedKeyboardEvent } from "preact";

/** Moves the focus among an element's links, which wrap into rows, with the arrow keys, Home and End. */
export function moveFocus(event: TargetedKeyboardEvent<HTMLElement>): void {
  // Alt with an arrow is the browser's Back and Forward.
  if (event.altKey || event.ctrlKey || event.metaKey) return;
  const links = [...event.currentTarget.querySelectorAll("a")];
  const index = links.findIndex((link) => link === event.target);
  const moves: Record<string, () => HTMLElement | undefined> = {
    ArrowLeft: () => links[index - 1],
    ArrowRight: () => links[index + 1],
    ArrowUp: () => inNextRow(links.slice(0, index + 1).reverse()),
    ArrowDown: () => inNextRow(links.slice(index)),
    Home: () => links[0],
    End: () => links.at(-1),
  };
  const move = moves[event.key];
  if (!move) return;
  event.preventDefault();
  move()?.focus();
}

/** In the first row that is not the first link's own, the link that is nearest to its column. */
function inNextRow([start, ...rest]: readonly HTMLElement[]): HTMLElement | undefined {
  if (!start) return undefined;
  const top = rest.find(({ offsetTop }) => offsetTop !== start.offsetTop)?.offsetTop;
  const distance = ({ offsetLeft }: HTMLElement): number => Math.abs(offsetLeft - start.offsetLeft);
  return rest.filter(({ offsetTop }) => offsetTop === top).sort((a, b) => distance(a) - distance(b))[0];
}
