import { defineConfig } from "vitest/config";

const shared = { testTimeout: 60_000, hookTimeout: 120_000, setupFiles: ["test/support/setup.ts"] };

export default defineConfig({
  test: {
    projects: [
      {
        test: {
          ...shared,
          name: "local",
          include: ["test/**/*.test.ts"],
          exclude: ["test/servers/**"],
          // Much of their time is spent waiting for processes and timers.
          maxWorkers: 3,
        },
      },
      {
        test: {
          ...shared,
          name: "servers",
          include: ["test/servers/**/*.test.ts"],
          fileParallelism: false,
        },
      },
    ],
  },
});
