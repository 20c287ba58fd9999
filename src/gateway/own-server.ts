import { createClient } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";
import { Control } from "../../gen/ateapi/service_pb.js";
import { AccessService } from "../../gen/berth/v1/access_pb.js";
import { SettingsService } from "../../gen/berth/v1/settings_pb.js";
import { SnapshotService } from "../../gen/berth/v1/snapshot_pb.js";
import { UsageService } from "../../gen/berth/v1/usage_pb.js";
import { WarmPoolService } from "../../gen/berth/v1/warm_pool_pb.js";
import type { BerthClient } from "../client/client.js";
import { tracedTransport } from "../client/traced-transport.js";
import type { GatewayClient } from "./client.js";

/**
 * A client of the server that runs in this process, given the address that it has bound. The certificate is not
 * checked: it need not name this address, and no other program can be listening there.
 */
export function clientOfOwnServer(
  bound: string,
  secure: boolean,
): GatewayClient & Pick<BerthClient, "close"> {
  const address = bound.replace(/^(0\.0\.0\.0|\[::\]):/, "127.0.0.1:");
  const baseUrl = `${secure ? "https" : "http"}://${address}`;
  const sessionManager = new Http2SessionManager(baseUrl, {}, { rejectUnauthorized: false });
  const transport = tracedTransport(createGrpcTransport({ baseUrl, sessionManager }));
  return {
    access: createClient(AccessService, transport),
    control: createClient(Control, transport),
    settings: createClient(SettingsService, transport),
    snapshots: createClient(SnapshotService, transport),
    usage: createClient(UsageService, transport),
    warmPools: createClient(WarmPoolService, transport),
    close: () => sessionManager.abort(),
  };
}
