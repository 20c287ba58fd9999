import { expect } from "vitest";
import { createBerthClient } from "../../src/index.js";
import { test } from "../support/berth.js";

test("during the shutdown delay a server is unready, and still serves", async ({ berth }) => {
  await berth.restart({ shutdownDelayMs: 1500 });
  const client = createBerthClient({ server: berth.grpcAddress });
  const stopped = berth.stop();
  const [ready, created] = await Promise.all([
    fetch(`http://${berth.httpAddress}/readyz`),
    client.control.createAtespace({ atespace: { metadata: { name: "late" } } }),
  ]);
  expect(ready.status).toBe(503);
  expect(created.metadata.name).toBe("late");
  await stopped;
  await berth.restart({ shutdownDelayMs: 0 });
});

test("the HTTP port keeps an idle connection for longer than load balancers do", async ({ shared }) => {
  const { headers } = await fetch(`http://${shared.httpAddress}/healthz`);
  expect(headers.get("keep-alive")).toBe("timeout=620");
});
