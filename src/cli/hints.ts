/** For each `option` that a refusal's ErrorInfo can name: the flag that sets it, and what that does. */
const HINTS: Readonly<Record<string, string>> = {
  any_state: "Use --any-state to delete it as it is",
  allow_cold_start: "Use --allow-cold-start to start it from its volumes alone",
  allow_older: "Use --allow-older to recover it without them",
  empty: "Use --empty to start it with empty volumes",
};

/** The server's message, followed by the flag that would lift the refusal, if there is one. */
export function withHint(message: string, option: string | undefined): string {
  const hint = option && HINTS[option];
  return hint ? `${message}. ${hint}.` : message;
}
