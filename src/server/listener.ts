/** One of the server's two ports. */
export interface Listener {
  readonly address: string;
  /** Takes no more calls, and resolves when those in flight have ended. */
  drain(): Promise<void>;
  /** Cuts whatever is still open. */
  destroy(): void;
}
