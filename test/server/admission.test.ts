import { PassThrough } from "node:stream";
import { setImmediate as nextTurn } from "node:timers/promises";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { Admission } from "../../src/server/listeners/admission.js";

beforeEach(() => void vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] }));
afterEach(() => void vi.useRealTimers());

/** A TLS port, whose event loop is real and whose clock is not. */
function openPort(onServe = () => undefined) {
  const served = [];
  const admission = new Admission({
    handshakeMs: 10_000,
    serve(socket) {
      served.push(socket);
      onServe(socket);
    },
  });
  let remotePort = 0;
  function connect(remoteAddress, { silent = false } = {}) {
    const socket = Object.assign(new PassThrough(), { remoteAddress, remotePort: ++remotePort });
    admission.add(socket);
    if (!silent) socket.write("hello");
    return socket;
  }
  return { admission, served, connect };
}

async function turns(count) {
  for (let turn = 0; turn < count; turn++) await nextTurn();
}

const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));

test("a fleet gets in to a server that needs four times its patience, with no handshake wasted", async () => {
  const [AGENTS, HANDSHAKE_MS, PATIENCE_MS, BACKOFF_MS] = [300, 200, 15_000, 2000];
  const dialledMs = new Map();
  /** The kernel's, of which Node takes one in each turn. */
  const backlog = times(AGENTS, () => 0);
  const latenesses = [];
  const { admission, connect } = openPort((socket) => {
    vi.advanceTimersByTime(HANDSHAKE_MS);
    latenesses.push(performance.now() - dialledMs.get(socket));
    admission.ready(socket);
  });
  let longestTurnMs = 0;
  while (latenesses.length < AGENTS && performance.now() < 2 * AGENTS * HANDSHAKE_MS) {
    if (backlog.length > 0) {
      const socket = connect(`host-${dialledMs.size}`);
      dialledMs.set(socket, backlog.shift());
      socket.on("close", () => setTimeout(() => backlog.push(performance.now()), BACKOFF_MS));
    }
    const startMs = performance.now();
    vi.advanceTimersByTime(5);
    await nextTurn();
    longestTurnMs = Math.max(longestTurnMs, performance.now() - startMs);
  }
  expect(latenesses).toHaveLength(AGENTS);
  expect(Math.max(...latenesses)).toBeLessThan(PATIENCE_MS);
  expect(longestTurnMs).toBeLessThan(5 * HANDSHAKE_MS);
});

test("a new caller is served before a line of older ones", async () => {
  const { served, connect } = openPort();
  times(500, (index) => connect(`host-${index}`));
  await turns(4);
  const caller = connect("operator");
  await turns(4);
  expect(served).toContain(caller);
  expect(served.length).toBeLessThan(50);
});

test("unfinished handshakes hold up only their own address, and only for a second", async () => {
  const { admission, served, connect } = openPort();
  times(100, () => connect("slow"));
  await turns(10);
  expect(served).toHaveLength(16);

  const other = connect("other");
  await turns(10);
  expect(served.slice(16)).toEqual([other]);

  admission.ready(served[0]);
  served[1].destroy();
  await turns(10);
  expect(served).toHaveLength(19);

  vi.advanceTimersByTime(1000);
  await turns(10);
  expect(served).toHaveLength(35);
});

test("a silent connection is never served, and is closed at the handshake's limit", async () => {
  const { served, connect } = openPort();
  const socket = connect("host", { silent: true });
  await turns(10);
  expect(socket.destroyed).toBe(false);
  vi.advanceTimersByTime(10_000);
  await turns(10);
  expect([socket.destroyed, served]).toEqual([true, []]);
});

test("closing the port closes the connections that wait", async () => {
  const { admission, connect } = openPort();
  const sockets = times(40, () => connect("host"));
  await turns(10);
  admission.close();
  expect(sockets.filter(({ destroyed }) => destroyed)).toHaveLength(24);
});
