import { defineConfig } from 'vitest/config';

export default defineConfig({
  test: {
    include: ['src/**/*.test.ts', 'test/**/*.test.ts'],
    globalSetup: ['test/support/announce-skips.ts'],
    execArgv: ['--disable-warning=CodewrightWarning'],
    // The first test to open a kernel may have to build the snapshot.
    testTimeout: 120_000,
    hookTimeout: 120_000,
  },
});
