const ADDRESS = /^(?:[\w.-]+|\[[\da-f:.]+\]):[1-9]\d{0,4}$/i;

/** The distinct addresses of a list. Throws unless each is `HOST:PORT`, with an IPv6 host in brackets. */
export function parseServerAddresses(server: string | readonly string[]): string[] {
  const addresses = (typeof server === "string" ? server.split(",") : server).map((text) => text.trim());
  if (addresses.length === 0 || !addresses.every(isAddress)) {
    throw new TypeError(
      "A server address is HOST:PORT, such as 127.0.0.1:7480 or [::1]:7480. Separate replicas with commas.",
    );
  }
  return [...new Set(addresses)];
}

/** Checks the host as a URL normalizes it, since that is what gets dialled. The only name that counts is `localhost`. */
export function isLoopbackAddress(address: string): boolean {
  return /^(?:localhost|\[::1\]|127(?:\.\d+){3})$/.test(new URL(`http://${address}`).hostname);
}

function isAddress(text: string): boolean {
  return ADDRESS.test(text) && URL.canParse(`http://${text}`);
}
