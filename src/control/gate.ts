/** Lets a number of tasks in at once. The others wait their turn, first come, first served. */
export class Gate {
  #room: number;
  readonly #waiting = new Set<() => void>();

  constructor(room: number) {
    this.#room = room;
  }

  async enter(): Promise<void> {
    if (this.#room > 0) this.#room--;
    else await new Promise<void>((resolve) => this.#waiting.add(resolve));
  }

  leave(): void {
    const [next] = this.#waiting;
    if (next) {
      this.#waiting.delete(next);
      next();
    } else {
      this.#room++;
    }
  }
}
