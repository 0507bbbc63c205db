import { defineConfig } from "vitest/config";

// Node reads these certificates at every start, which is a fifth of a short command. No test needs them.
delete process.env.NODE_EXTRA_CA_CERTS;

const shared = {
  testTimeout: 60_000,
  hookTimeout: 120_000,
  setupFiles: ["test/support/setup.ts"],
  // Loading src/ anew for each file would take a second. `setup.ts` undoes what a file may leave.
  isolate: false,
  execArgv: ["--min-semi-space-size=16", "--max-semi-space-size=64"],
};

/** These kill a server that the tests share, or need the machine to keep up with a live topic. */
const ALONE = [
  ...["files-processes", "kafka", "kafka-truncation", "postgres-table", "questdb", "s3"],
  ...["robot-to-stores", "bad-day", "alertmanager"],
].map((name) => `test/servers/${name}.test.ts`);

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
          exclude: ALONE,
          maxWorkers: 3,
        },
      },
      {
        test: { ...shared, name: "servers-alone", include: ALONE, fileParallelism: false },
      },
    ],
  },
});
