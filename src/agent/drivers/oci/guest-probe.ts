import type { Duplex } from "node:stream";
import { create } from "@bufbuild/protobuf";
import { WakeupProbeSchema } from "../../../../gen/ateapi/template_pb.js";
import { GUEST_PORT } from "../../../model/guest.js";
import { probeFailure } from "../probe.js";
import type { Tunnel } from "./tunnel.js";

const PROBE = create(WakeupProbeSchema, { httpGet: { path: "/health", port: GUEST_PORT } });

/**
 * Waits until the guest answers. If it never does, says what it did instead. The probe goes straight through the
 * tunnel, since a relay's port would let anyone on the host run commands.
 */
export async function guestFailure(tunnel: Tunnel, signal: AbortSignal): Promise<string | undefined> {
  function createConnection(): Duplex {
    const channel = tunnel.connect(GUEST_PORT);
    if (!channel) throw new Error("the tunnel has closed");
    return channel;
  }
  const fault = await probeFailure(PROBE, { createConnection }, { signal, progress: () => undefined });
  return fault && `the guest is not ready: ${fault}`;
}
