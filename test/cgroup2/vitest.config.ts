import { defineConfig } from "vitest/config";

/** For the guest that ./boot starts, where an emulated cpu makes everything many times slower. */
export default defineConfig({
  test: {
    include: ["test/cgroup2/*.test.ts"],
    reporters: "verbose",
    testTimeout: 400_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 120_000, interval: 500 } },
  },
});
