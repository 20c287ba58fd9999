/** An agent's message ends up in an error's trailers, which stock clients keep small. */
const MESSAGE_BYTES_MAX = 1000;

export function clip(text: string): string {
  if (text.length * 3 <= MESSAGE_BYTES_MAX) return text;
  return text.slice(0, new TextEncoder().encodeInto(text, new Uint8Array(MESSAGE_BYTES_MAX)).read);
}
