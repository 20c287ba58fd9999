import { spawn } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { Frame, WINDOW_BYTES } from "../../src/agent/drivers/oci/tunnel-channel.js";
import { Tunnel } from "../../src/agent/drivers/oci/tunnel.js";
import { ROOT } from "./support.js";

function tunnelTo(...perl: string[]) {
  const tunnel = new Tunnel(() => spawn("perl", perl, { stdio: ["pipe", "pipe", "ignore"] }));
  tunnel.open();
  onTestFinished(() => tunnel.close());
  return tunnel;
}

test("an answer arrives although the request was not read, and a closed port is an error", async () => {
  const tunnel = tunnelTo(join(ROOT, "src/agent/drivers/oci/tunnel.pl"), String(WINDOW_BYTES));
  const server = createServer({ pauseOnConnect: true }, (socket) =>
    socket.end("too large", () => socket.destroy()),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address() as AddressInfo;
  const channel = tunnel.connect(port)!;
  channel.write(Buffer.alloc(20 * WINDOW_BYTES));
  expect(await text(channel)).toBe("too large");
  await once(server.close(), "close");
  await expect(text(tunnel.connect(port)!)).rejects.toThrow("nothing listens");
});

test.for([
  ["text", `"hello, and some more"`],
  ["a frame larger than a window", `pack("CNN", ${Frame.DATA}, 1, 2 ** 31)`],
  ["more data than it has credit for", `(pack("CNN", ${Frame.DATA}, 1, 1000) . "x" x 1000) x 1000`],
  ["too much credit", `pack("CNN", ${Frame.CREDIT}, 1, ${WINDOW_BYTES + 1})`],
  ["an OPEN", `pack("CNN", ${Frame.OPEN}, 1, 22)`],
])("an end that sends %s is dropped", async ([, bytes]) => {
  const tunnel = tunnelTo("-e", `$| = 1; print(${bytes}); 1 while <STDIN>`);
  const [error] = await once(tunnel.connect(80)!, "error");
  expect(error.message).toContain("tunnel has closed");
});
