/** The guest chooses the text, so only this much of it is kept. */
const MESSAGE_CHARACTERS_MAX = 1000;

/** A failure inside a sandbox, or on the way to it. The server's own refusals are `ConnectError`s. */
export class SandboxError extends Error {
  override readonly name = "SandboxError";
  /** One of Connect's codes, such as `not_found`. `unavailable` means that the connection broke. */
  readonly code: string;

  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message.slice(0, MESSAGE_CHARACTERS_MAX), options);
    this.code = code;
  }
}

export function hasCode(error: unknown, ...codes: string[]): error is SandboxError {
  return error instanceof SandboxError && codes.includes(error.code);
}
