import { onTestFinished } from "vitest";
import type { Driver } from "./driver.js";
import { startProxy } from "./proxy.js";

/** A proxy to a test's PostgreSQL, which is closed when the test ends. */
export async function proxyTo({ location }: { location: string }) {
  const proxy = await startProxy(Number(new URL(location).port));
  onTestFinished(() => proxy.close());
  return proxy;
}

/** What `/readyz` and the health service say, as `[200, "SERVING"]`. */
export async function readiness(server: Driver) {
  const [page, health] = await Promise.all([
    server.fetch("/readyz"),
    server.fetch("/grpc.health.v1.Health/Check", {
      method: "POST",
      headers: { "content-type": "application/json" },
      body: "{}",
    }),
  ]);
  return [page.status, (await health.json()).status];
}
