import { setTimeout } from "node:timers/promises";
import { z } from "zod";
import { Health, HealthCheckResponse_ServingStatus as ServingStatus } from "../../gen/health/v1/health_pb.js";
import { PUBLIC } from "../api/access.js";
import { type Endpoint, streaming, unary } from "../api/endpoint.js";
import { Refusal } from "../model/refusal.js";

const WATCH_INTERVAL_MS = 250;

/** gRPC's standard health service. Every service is as ready as the server, which is named "". */
export function healthEndpoints(services: readonly string[], isReady: () => boolean): Endpoint[] {
  const names = ["", ...services];
  const statusOf = (service: string): ServingStatus => {
    if (!names.includes(service)) return ServingStatus.SERVICE_UNKNOWN;
    return isReady() ? ServingStatus.SERVING : ServingStatus.NOT_SERVING;
  };
  const anything = z.object({});
  return [
    unary(Health.method.check, PUBLIC, anything, ({ service }) => {
      if (!names.includes(service)) throw new Refusal("NOT_FOUND", "no such service; ask for the empty name");
      return { status: statusOf(service) };
    }),
    unary(Health.method.list, PUBLIC, anything, () => ({
      statuses: Object.fromEntries(names.map((name) => [name, { status: statusOf(name) }])),
    })),
    streaming(Health.method.watch, PUBLIC, anything, async function* ({ service }, { signal }) {
      let sent: ServingStatus | undefined;
      for (;;) {
        if (statusOf(service) !== sent) yield { status: (sent = statusOf(service)) };
        await setTimeout(WATCH_INTERVAL_MS, undefined, { signal });
      }
    }),
  ];
}
