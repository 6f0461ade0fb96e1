/** Whether to run every test, as CI does. Otherwise `npm test` leaves out what is below. */
export const RUNS_ALL = Boolean(process.env.CI || process.env.CODEWRIGHT_TEST_ALL);

/** Files that need a browser, a package index or a model hub, or that start many processes. */
export const SLOW_SUITES = [
  'test/console/**',
  'test/docs/{snippets,types}.test.ts',
  'test/{data-work,libraries,notebooks,saved-tables,large-tables}.test.ts',
  'test/doors/{installs,network,recorded}.test.ts',
  'src/backends/packages/{install-*,package-cache}.test.ts',
  'src/backends/wasm/{image,package-image,real-wheels,spare,without-signals}.test.ts',
  'src/models/embedded/embedded-model.test.ts',
  'test/{kill-and-resume,package,reference}.test.ts',
  'test/{alone,landlock}/**',
  'test/conformance/{custom,landlock,local}.test.ts',
  'test/cli/{chat,eval,notebooks,runs,serve,tools,tracing,workflow}.test.ts',
  'test/workflow/{example,released}.test.ts',
  'test/server/replicas.test.ts',
  'test/mcp/{client,many-tools,server}.test.ts',
  'test/workspace/{backends,kept-out,noticing}.test.ts',
  'src/backends/native/{idle,limits}.test.ts',
  'src/backends/quickjs/script-cells.test.ts',
  'src/agent/retrace.test.ts',
  'src/runs/stores/saved-states.test.ts',
  'src/toolsmith/registry/registry.test.ts',
];

/** What is said at the end of a run that has left them out. */
export const NOT_ALL =
  'the slow suites, and the tests for each backend on `landlock` and `local`, need CODEWRIGHT_TEST_ALL=1.';
