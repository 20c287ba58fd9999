import { Cell } from "./cell.js";

/** Servers behind one proxy share an origin, and must not be sent each other's tokens. */
const STORAGE_KEY = `berth-token:${location.pathname}`;

interface Session {
  readonly token: string;
  /** Set while the server wants a credential: why it refused the last token, or empty if none was sent. */
  readonly challenge?: string;
}

export const session = new Cell<Session>({
  token: withStorage((storage) => storage.getItem(STORAGE_KEY)) ?? "",
});

export function signIn(token: string): void {
  withStorage((storage) => storage.setItem(STORAGE_KEY, token));
  session.set({ token });
}

export function signOut(challenge?: string): void {
  withStorage((storage) => storage.removeItem(STORAGE_KEY));
  session.set({ token: "", challenge });
}

/** Several calls are refused at once, and only the first still knows whether a token was sent. */
export function askForToken(refusal: string): void {
  const { token, challenge } = session.value;
  if (challenge === undefined) signOut(token && refusal);
}

/** A browser may forbid storage. The token then lasts until the next reload. */
function withStorage<T>(use: (storage: Storage) => T): T | undefined {
  try {
    return use(sessionStorage);
  } catch {
    return undefined;
  }
}
