import { type Driver, resources } from "./driver.js";

export const GPU = "nvidia.com/gpu";

export async function setQuota(
  berth: Driver,
  name: string,
  { cpu, memory, ...limits }: Record<string, unknown>,
) {
  const quota = { metadata: { name }, resources: resources({ cpu, memory }), ...limits };
  return (await berth.client.quotas.setQuota({ quota })).quota!;
}

export function gpus(count: number | string) {
  return { limits: [{ name: GPU, quantity: String(count) }] };
}
