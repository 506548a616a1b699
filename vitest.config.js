import { defineConfig } from "vitest/config";

/** A test file's name gives its tier. CONTRIBUTING.md says what belongs in each. */
const TIERS = {
  unit: { include: ["test/**/*.test.js"], exclude: ["**/*.e2e.test.js", "**/*.slow.test.js"] },
  e2e: { include: ["test/**/*.e2e.test.js"], exclude: [] },
  slow: { include: ["test/**/*.slow.test.js"], exclude: [] },
};

export default defineConfig({
  test: {
    setupFiles: ["test/support/loopback-only.cjs"],
    // The limit is there to end a hang, never to measure speed.
    testTimeout: 120_000,
    hookTimeout: 120_000,
    maxWorkers: 3,
    projects: Object.entries(TIERS).map(([name, { include, exclude }]) => ({
      extends: true,
      test: {
        name,
        include,
        exclude: [...exclude, "**/node_modules/**", "test/fixtures/**", "test/programs/**"],
      },
    })),
  },
});
