export { type AgentClient, type AgentOptions, runAgent } from "./agent/session/agent.js";
export {
  type DiskSpace,
  type EndedRuns,
  type LedgerRecord,
  type Outbound,
  type RunningSandbox,
  type Runtime,
  type SandboxDriver as Driver,
  SandboxFailure,
  type SavedSnapshot,
  type Snapshots,
  type StorePage,
  type Task,
  type Usage,
} from "./agent/driver.js";
export type { AgentLog } from "./agent/messages.js";
export { type BerthClient, type BerthClientOptions, createBerthClient } from "./client/client.js";
export { reasonOf, type Violation, violationsOf } from "./client/errors.js";
export { outcomeUnknown } from "./client/outcome.js";
export { listPages } from "./client/pages.js";
export type { FileEntry, SandboxFiles } from "./client/sandbox/files.js";
export type { ProcessExit, ProcessOutput, SandboxProcess, StartOptions } from "./client/sandbox/process.js";
export { SandboxError } from "./client/sandbox/sandbox-error.js";
export {
  type CreateSandboxOptions,
  type ExecOptions,
  type ExecResult,
  type ProcessSummary,
  Sandbox,
  type SandboxOptions,
} from "./client/sandbox/sandbox.js";
export { watchActors, type WatchOptions, type WatchUpdate, watchWorkers } from "./client/watch.js";

// What it takes to build messages and read errors, so that a user installs nothing more.
export { create, fromJson, toJson } from "@bufbuild/protobuf";
export { timestampDate } from "@bufbuild/protobuf/wkt";
export { Code, ConnectError } from "@connectrpc/connect";

export * from "../gen/ateapi/actor_pb.js";
export * from "../gen/ateapi/atespace_pb.js";
export * from "../gen/ateapi/common_pb.js";
export * from "../gen/ateapi/egress_pb.js";
export * from "../gen/ateapi/service_pb.js";
export * from "../gen/ateapi/tag_pb.js";
export * from "../gen/ateapi/template_pb.js";
export * from "../gen/ateapi/worker_pb.js";
export * from "../gen/berth/v1/access_pb.js";
export * from "../gen/berth/v1/agent_pb.js";
export * from "../gen/berth/v1/capacity_pb.js";
export * from "../gen/berth/v1/event_pb.js";
export * from "../gen/berth/v1/fleet_pb.js";
export * from "../gen/berth/v1/log_pb.js";
export * from "../gen/berth/v1/quota_pb.js";
export * from "../gen/berth/v1/recovery_pb.js";
export * from "../gen/berth/v1/secret_pb.js";
export * from "../gen/berth/v1/settings_pb.js";
export * from "../gen/berth/v1/snapshot_pb.js";
export * from "../gen/berth/v1/survey_pb.js";
export * from "../gen/berth/v1/usage_pb.js";
export * from "../gen/berth/v1/warm_pool_pb.js";
export * from "../gen/berth/v1/watch_pb.js";
