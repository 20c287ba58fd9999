import { createHash, randomBytes } from "node:crypto";
import { once } from "node:events";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { expect, onTestFinished } from "vitest";
import { CONNECTIONS_MAX } from "../../src/agent/drivers/oci/tunnel.js";
import { addRealImage, NODE } from "./real-images.js";
import { CLASSES, test } from "./support.js";

const sha256 = (bytes: Uint8Array) => createHash("sha256").update(bytes).digest("hex");

function dial(address: string) {
  const [ip, port] = address.split(":");
  const socket = connect(Number(port), ip).on("error", () => undefined);
  onTestFinished(() => void socket.destroy());
  return socket;
}

test.for(CLASSES)(
  "under %s, bytes reach a listener on ::1 whole, beside a caller that has stalled",
  async (driver, { host }) => {
    addRealImage(host.images, "node");
    await host.agent("w", driver);
    await host.running("a", driver, { ...NODE, env: [{ name: "HOST", value: "::1" }] });
    const address = await host.address("a");
    const body = randomBytes(16 * 2 ** 20);
    const stalled = dial(address);
    stalled.write(`POST /echo HTTP/1.1\r\nHost: a\r\nContent-Length: ${4 * body.length}\r\n\r\n`);
    for (let part = 0; part < 4; part++) stalled.write(body);

    const echo = async () =>
      sha256(
        new Uint8Array(await (await fetch(`http://${address}/echo`, { method: "POST", body })).arrayBuffer()),
      );
    expect(await Promise.all([echo(), echo(), echo()])).toEqual(Array(3).fill(sha256(body)));
    expect(stalled.writableLength).toBeGreaterThan(body.length);
    // A caller that has finished sending still gets its answer.
    expect(await text(dial(address).end("GET /cgi-bin/count HTTP/1.0\r\n\r\n"))).toMatch(/\r\n1$/);

    stalled.destroy();
    const callers = Array.from({ length: CONNECTIONS_MAX + 5 }, () => dial(address).resume());
    await expect.poll(() => callers.filter(({ closed }) => closed).length).toBeGreaterThanOrEqual(5);
    const admitted = callers.find(({ closed }) => !closed)!;
    admitted.write("GET /cgi-bin/count HTTP/1.0\r\n\r\n");
    expect(String(await once(admitted, "data"))).toMatch(/\r\n2$/);
    for (const caller of callers) caller.destroy();
    await expect.poll(() => host.count("a")).toBe(3);
  },
);

test.for(CLASSES)(
  "under %s, the tunnel comes back when it is killed, and orphans are reaped",
  async (driver, { host }) => {
    host.buildImage("counter", { user: "root" });
    await host.agent("w", driver);
    await host.running("a", driver, { command: ["sh", "-c", "httpd -p 8080 -h /www; exec sleep 1000"] });
    const tunnel = "ps | awk '/[t]unnel.pl/ { print $1 }'";
    const first = await host.inside("a", tunnel);
    await host.inside("a", `kill -9 ${first}`).catch(() => undefined);
    await expect.poll(() => host.inside("a", tunnel)).toMatch(new RegExp(`^(?!${first}$)\\d+$`));

    const jobs = driver === "runc" ? 2200 : 100;
    expect(await host.inside("a", `for job in $(seq ${jobs}); do (: &); done; echo forked`)).toBe("forked");
    await expect.poll(async () => Number(await host.inside("a", "ps | wc -l"))).toBeLessThan(20);
  },
);
