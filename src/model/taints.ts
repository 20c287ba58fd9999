import type { Toleration } from "../../gen/ateapi/template_pb.js";
import type { Taint } from "../../gen/ateapi/worker_pb.js";

export function tolerates(tolerations: readonly Toleration[], taint: Taint): boolean {
  return tolerations.some(({ key, operator, value }) =>
    operator === "Exists" ? key === "" || key === taint.key : key === taint.key && value === taint.value,
  );
}

export function describeTaint({ key, value }: Taint): string {
  return value ? `${key}=${value}` : key;
}
