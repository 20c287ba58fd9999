import { type CallOptions, createClient, type Interceptor } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { Control } from "../../../gen/ateapi/service_pb.js";
import { AccessService } from "../../../gen/berth/v1/access_pb.js";
import { CapacityService } from "../../../gen/berth/v1/capacity_pb.js";
import { EventService } from "../../../gen/berth/v1/event_pb.js";
import { FleetService } from "../../../gen/berth/v1/fleet_pb.js";
import { LogService } from "../../../gen/berth/v1/log_pb.js";
import { QuotaService } from "../../../gen/berth/v1/quota_pb.js";
import { RecoveryService } from "../../../gen/berth/v1/recovery_pb.js";
import { SnapshotService } from "../../../gen/berth/v1/snapshot_pb.js";
import { SurveyService } from "../../../gen/berth/v1/survey_pb.js";
import { UsageService } from "../../../gen/berth/v1/usage_pb.js";
import { WarmPoolService } from "../../../gen/berth/v1/warm_pool_pb.js";
import { WatchService } from "../../../gen/berth/v1/watch_pb.js";
import { session } from "./session.js";

/** A frozen server closes no connection, so only a deadline shows that it is gone. */
export const DEADLINE_MS = 5000;
export const PAGE_ROWS = 50;

export interface Page<T> {
  readonly rows: readonly T[];
  /** The next page's token. Empty on the last page. */
  readonly next: string;
}

/** Makes one or more calls with these options. */
export type Ask<T> = (options: CallOptions) => Promise<T>;

const sendToken: Interceptor = (next) => (request) => {
  const { token } = session.value;
  if (token) request.header.set("authorization", `Bearer ${token}`);
  return next(request);
};

const transport = createConnectTransport({
  baseUrl: new URL(".", location.href).href,
  useBinaryFormat: true,
  interceptors: [sendToken],
});

export const access = createClient(AccessService, transport);
export const capacity = createClient(CapacityService, transport);
export const control = createClient(Control, transport);
export const events = createClient(EventService, transport);
export const fleet = createClient(FleetService, transport);
export const logs = createClient(LogService, transport);
export const quotas = createClient(QuotaService, transport);
export const recovery = createClient(RecoveryService, transport);
export const snapshots = createClient(SnapshotService, transport);
export const survey = createClient(SurveyService, transport);
export const usage = createClient(UsageService, transport);
export const warmPools = createClient(WarmPoolService, transport);
export const watch = createClient(WatchService, transport);
