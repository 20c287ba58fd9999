import { useLayoutEffect, useState } from "preact/hooks";

/** A value that lives outside any component, and redraws those that use it. */
export class Cell<T> extends EventTarget {
  constructor(public value: T) {
    super();
  }

  set(value: T): void {
    this.value = value;
    this.dispatchEvent(new Event("change"));
  }
}

export function useCell<T>(cell: Cell<T>): T {
  const [, setSeen] = useState(cell.value);
  useLayoutEffect(() => {
    const redraw = (): void => setSeen(cell.value);
    cell.addEventListener("change", redraw);
    return () => cell.removeEventListener("change", redraw);
  }, [cell]);
  return cell.value;
}
