import type { Toleration } from "../../gen/ateapi/template_pb.js";
import type { Taint } from "../../gen/ateapi/worker_pb.js";

export function tolerates(tolerations: readonly Toleration[], taint: Pick<Taint, "key" | "value">): boolean {
  return tolerations.some(({ key, operator, value }) =>
    operator === "Exists" ? key === "" || key === taint.key : key === taint.key && value === taint.value,
  );
}

export function describeTaint({ key, value }: Pick<Taint, "key" | "value">): string {
  return value ? `${key}=${value}` : key;
}

/** Whether `allowed` matches every taint that a toleration does. */
export function isAmong(allowed: readonly Toleration[], { key, operator, value }: Toleration): boolean {
  const wide = allowed.filter((each) => each.operator === "Exists");
  return tolerates(operator === "Exists" ? wide : allowed, { key, value });
}
