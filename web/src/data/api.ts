import { type CallOptions, createClient, type Interceptor } from "@connectrpc/connect";
import { createConnectTransport } from "@connectrpc/connect-web";
import { Control } from "../../../gen/ateapi/service_pb.js";
import { FleetService } from "../../../gen/berth/v1/fleet_pb.js";
import { LogService } from "../../../gen/berth/v1/log_pb.js";
import { SurveyService } from "../../../gen/berth/v1/survey_pb.js";
import { WatchService } from "../../../gen/berth/v1/watch_pb.js";
import { session } from "./session.js";

/** A frozen server closes no connection, so only a deadline shows that it is gone. */
export const DEADLINE_MS = 5000;
export const PAGE_ROWS = 50;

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

export const control = createClient(Control, transport);
export const fleet = createClient(FleetService, transport);
export const logs = createClient(LogService, transport);
export const survey = createClient(SurveyService, transport);
export const watch = createClient(WatchService, transport);
