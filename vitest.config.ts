import { defineConfig } from "vitest/config";
import { builtModules } from "./test/support/built-modules.js";
import { SlowFirst } from "./test/support/slow-first.js";
import { temporaryFolder } from "./test/support/temporary-folder.js";
import { WORKER_FLAGS } from "./test/support/v8-flags.js";

const shared = { testTimeout: 60_000, hookTimeout: 120_000, setupFiles: ["test/support/setup.ts"] };

// Node would read these certificates at every start, which is a fifth of a short command.
const env = { NODE_EXTRA_CA_CERTS: "" };

// The `npm test` scripts build first. `npx vitest` takes src/, so that an edit shows at once.
const plugins = process.env.npm_lifecycle_event?.startsWith("test") ? [builtModules] : [];

/**
 * These kill a server that the tests share, or need the machine to keep up with a live topic. The groups
 * run in turn after the other server tests. No file uses a server that another of its group kills.
 */
const GROUPS = {
  "servers-kill-1": ["kafka", "postgres-table", "questdb", "s3"],
  "servers-kill-2": ["alertmanager", "files-processes", "kafka-truncation"],
  "servers-kill-all": ["robot-to-stores"],
  "servers-alone": ["bad-day"],
};

/** Their fake timers would catch the timers of an engine that an earlier file has left running. */
const FAKE_TIMERS = ["test/engine/support.test.ts", "test/forward/link-session.test.ts"];

const serverTest = (name) => `test/servers/${name}.test.ts`;

export default defineConfig({
  test: {
    sequence: { sequencer: SlowFirst },
    projects: [
      {
        plugins,
        test: {
          ...shared,
          name: "local",
          include: ["test/**/*.test.ts"],
          exclude: ["test/servers/**", "test/package/**", ...FAKE_TIMERS],
          // Much of their time is spent waiting for processes and timers.
          maxWorkers: 4,
          // Loading src/ anew for each file would take a second. `setup.ts` undoes what a file may leave.
          isolate: false,
          execArgv: WORKER_FLAGS,
          env: {
            ...env,
            ...temporaryFolder(),
            DC_TEST_REUSE_CLI: process.env.DC_TEST_REUSE_CLI ?? "1",
          },
        },
      },
      { plugins, test: { ...shared, name: "local-isolated", include: FAKE_TIMERS, maxWorkers: 4 } },
      {
        plugins,
        test: {
          ...shared,
          name: "servers",
          include: ["test/servers/**/*.test.ts"],
          exclude: Object.values(GROUPS).flat().map(serverTest),
          maxWorkers: 3,
          env,
        },
      },
      ...Object.entries(GROUPS).map(([name, files], index) => ({
        plugins,
        test: {
          ...shared,
          name,
          include: files.map(serverTest),
          sequence: { groupOrder: index + 1 },
          maxWorkers: 3,
          env,
        },
      })),
      {
        test: {
          ...shared,
          name: "package",
          include: ["test/package/*.test.ts"],
          globalSetup: "test/package/build.ts",
          // An emulator, lintian and npm each take a while.
          testTimeout: 600_000,
          maxWorkers: 3,
        },
      },
    ],
  },
});
