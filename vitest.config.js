import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["test/**/*.test.{js,ts}"],
    exclude: ["**/node_modules/**", "test/fixtures/**", "test/programs/**"],
    setupFiles: ["test/support/loopback-only.cjs"],
    // Most tests start processes. The limit is there to end a hang, never to measure speed.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    maxWorkers: 3,
  },
});
