// The one source of randomness in a run. The product's UUIDs come from it too, so a seed fixes everything.

let state = 0;

export function reseed(seed: number) {
  state = seed;
}

/** From 0 up to 1, by the SplitMix32 generator. */
export function random() {
  state = (state + 0x9e3779b9) | 0;
  let mixed = Math.imul(state ^ (state >>> 16), 0x21f0aaad);
  mixed = Math.imul(mixed ^ (mixed >>> 15), 0x735a2d97);
  return ((mixed ^ (mixed >>> 15)) >>> 0) / 2 ** 32;
}

export function upTo(most: number) {
  return Math.floor(random() * (most + 1));
}

export function odds(probability: number) {
  return random() < probability;
}

export function oneOf<T>(choices: readonly T[]): T {
  return choices[upTo(choices.length - 1)];
}

export function weighted<T extends { weight: number }>(choices: readonly T[]): T {
  return oneOf(choices.flatMap((choice) => Array<T>(choice.weight).fill(choice)));
}

export function seededUuid() {
  return "xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx".replace(/x/g, () => upTo(15).toString(16));
}

/** Waits on the fake clock. */
export function pass(milliseconds: number) {
  return new Promise<void>((resolve) => setTimeout(resolve, milliseconds));
}

/** What a dead process or a severed link waits for. */
export function never() {
  return new Promise<never>(() => undefined);
}

/** Settles as `work` does, unless `signal` aborts first. */
export function unlessAborted<T>(signal: AbortSignal, work: Promise<T>) {
  return new Promise<T>((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}
