import type { SandboxRuntime } from "../../gen/ateapi/common_pb.js";
import type { ActorTemplate } from "../../gen/ateapi/template_pb.js";
import type { Worker } from "../../gen/ateapi/worker_pb.js";
import { metadataOf, present } from "./refs.js";
import { Refusal } from "./refusal.js";

/** Stands for "not registered" in metrics and logs, so no real class may have this name. */
export const UNKNOWN_CLASS = "unknown";

/** A worker has a class once it has registered, and from no other source. */
export function workerClass(worker: Worker): string | undefined {
  return worker.status?.defaultRuntime?.sandboxClass;
}

export function templateClass(template: ActorTemplate): string {
  return present(template.sandboxConfig).sandboxClass;
}

/** The first report fixes the class: snapshots cannot move between classes, so neither can a worker. */
export function checkClass(
  worker: Worker,
  offered: Pick<SandboxRuntime, "sandboxClass">,
  restorable: readonly SandboxRuntime[],
): void {
  const { name } = metadataOf(worker);
  const fixed = workerClass(worker) ?? offered.sandboxClass;
  const reported = [offered, ...restorable].find((runtime) => runtime.sandboxClass !== fixed)?.sandboxClass;
  if (reported === undefined) return;
  throw new Refusal(
    "SANDBOX_CLASS_MISMATCH",
    offered.sandboxClass === fixed
      ? `worker ${name} of class ${fixed} cannot restore a runtime of class ${reported}; report runtimes of one class only`
      : `worker ${name} is of class ${fixed} for good and cannot register as ${reported}; delete it and create it again to change its class`,
    { metadata: { fixed_class: fixed, reported_class: reported } },
  );
}
