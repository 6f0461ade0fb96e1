import { availableParallelism } from 'node:os';
import { defineConfig } from 'vitest/config';
import { aiSdkAliases } from './test/support/ai-sdk-version.js';
import { LongestFirst } from './test/support/longest-first.js';
import { hasPostgres } from './test/support/postgres-setting.js';
import { RUNS_ALL, SLOW_SUITES } from './test/support/slow-suites.js';

const left = RUNS_ALL ? [] : SLOW_SUITES;
const ALONE = 'test/alone/**/*.test.ts';

/** These hold any store to one standard. They run on SQLite, and again on PostgreSQL. */
const STORE_CONFORMANCE = [
  'test/stores/conformance.test.ts',
  'test/stores/values.test.ts',
  'src/agent/{conversations,resume,team}.test.ts',
  'test/server/{events,replicas,runs,threads,users}.test.ts',
  'test/ui/chat-handler.test.ts',
];

const common = {
  setupFiles: ['test/support/undo-stubs.ts'],
  execArgv: ['--disable-warning=CodewrightWarning'],
  // A worker imports the library once, not once for each file. So a file closes all that it opens.
  isolate: false,
  // Node loads the build itself, as it does for users.
  server: { deps: { external: [/\/dist\//] } },
  // These only end a hang. None of them is a claim about speed.
  testTimeout: 120_000,
  hookTimeout: 120_000,
  expect: { poll: { timeout: 30_000 } },
};

export default defineConfig({
  test: {
    globalSetup: [
      'test/support/announce-skips.ts',
      'test/support/skip-python-shim.ts',
      'test/support/compile-guest.ts',
    ],
    sequence: { sequencer: LongestFirst },
    // More than the cores, as many tests spend their time waiting. Each may hold half a gigabyte.
    maxWorkers: Math.min(availableParallelism() + 2, 8),
    projects: [
      {
        resolve: { alias: aiSdkAliases() },
        test: {
          ...common,
          name: 'together',
          include: ['src/**/*.test.ts', 'test/**/*.test.ts'],
          exclude: [ALONE, ...left],
        },
      },
      {
        test: {
          ...common,
          name: 'postgres',
          include: hasPostgres ? STORE_CONFORMANCE : [],
          env: { CODEWRIGHT_TEST_STORE: 'postgres' },
        },
      },
      {
        // What a busy machine would let pass, however wrong it is.
        test: {
          ...common,
          name: 'alone',
          include: [ALONE],
          exclude: left,
          maxWorkers: 1,
          sequence: { groupOrder: 1 },
        },
      },
    ],
  },
});
