#!/usr/bin/env node
import { shutDownTracing } from '../agent/tracing/provider.js';
import { systemCodeOf } from '../core/errors.js';
import { runCommand } from './command.js';
import { Exit } from './exit.js';

for (const stream of [process.stdout, process.stderr]) {
  // A reader such as `head` has seen enough. Kernels end with this process.
  stream.on('error', (error) =>
    process.exit(systemCodeOf(error) === 'EPIPE' ? Exit.done : Exit.failed),
  );
}

const exitCode = await runCommand(process.argv.slice(2));
await shutDownTracing();

// A user's tool module may hold a connection open, so the exit is not left to the event loop.
for (const stream of [process.stdout, process.stderr]) {
  await new Promise((resolve) => stream.write('', resolve));
}
process.exit(exitCode);
