/** What a command may touch of its process. `process` is one, and tests pass their own. */
export interface Streams {
  readonly stdin: AsyncIterable<Uint8Array>;
  readonly stdout: { write(text: string): unknown };
  readonly stderr: { write(text: string): unknown };
  readonly env: Readonly<Record<string, string | undefined>>;
  /** Aborted once nobody reads standard output, which ends a command that does nothing but print. */
  readonly readerLeft?: AbortSignal;
}

/** Characters that drive a terminal, break a line or reorder text. */
export const CONTROL_CHARACTERS = /[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu;

/** Escapes control characters as JSON does, so that the text stays text and stays on one line. */
export function printable(text: string): string {
  return text.replace(CONTROL_CHARACTERS, (character) =>
    character === "\n" ? "\\n" : `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** Hides the passwords in database URLs. An error often quotes an argument, and a URL may be given in the wrong place. */
export function withoutPasswords(text: string): string {
  return text.replace(/(:\/\/?[^\s:/]*:)\S*@/g, "$1***@").replace(/\b(password=)[^\s&']+/g, "$1***");
}

/** All of a command's output goes through this, so that control characters from a server or a file are escaped. */
export class Terminal {
  readonly streams: Streams;
  /** Whether anything has failed, which a command that carries on must still show in its exit code. */
  failed = false;
  /** Set by a command that exits as a program in a sandbox did. If set, it is the exit code, whatever `failed` says. */
  exitCode: number | undefined;
  #progress = "";

  constructor(streams: Streams) {
    this.streams = streams;
  }

  print(lines: string | readonly string[]): void {
    const all = typeof lines === "string" ? [lines] : lines;
    this.streams.stdout.write(all.map((line) => `${printable(line)}\n`).join(""));
  }

  /** Writes to standard error, so that a pipe does not pick it up. */
  note(line: string): void {
    this.streams.stderr.write(`${printable(line)}\n`);
  }

  /** As `note`, but skips a line that repeats the last one. */
  progress(line: string): void {
    if (line !== this.#progress) this.note(line);
    this.#progress = line;
  }

  fail(message: string): void {
    this.failed = true;
    this.note(`error: ${withoutPasswords(message)}`);
  }
}
