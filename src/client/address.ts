const ADDRESS = /^(?:[\w.-]+|\[[\da-f:.]+\]):[1-9]\d{0,4}$/i;

/** Throws unless the text is `HOST:PORT`, with an IPv6 host in brackets. */
export function checkServerAddress(address: string): void {
  if (!ADDRESS.test(address) || !URL.canParse(`http://${address}`)) {
    throw new TypeError("A server address is HOST:PORT, such as 127.0.0.1:7480 or [::1]:7480.");
  }
}
