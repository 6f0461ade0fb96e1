import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { readCached, writeCached } from '../../core/cached-file.js';
import { cacheFolder, packageRoot } from '../../core/paths.js';
import { importSdk } from './server.js';

const workflowsPath = join(packageRoot, 'dist', 'temporal', 'workflow.js');

/**
 * The generic workflow, bundled with the user's copy of the SDK. That takes webpack seconds, so it
 * is cached. It holds nothing of any user's workflow.
 */
export async function workflowBundle(): Promise<{ code: string }> {
  const { bundleWorkflowCode, Runtime } = await importSdk(() => import('@temporalio/worker'));
  const path = join(cacheFolder(), 'temporal', `${bundleKey()}.bundle`);
  const cached = await readCached(path);
  if (cached) return { code: cached.toString() };

  const { code } = await bundleWorkflowCode({ workflowsPath, logger: Runtime.instance().logger });
  await writeCached(path, Buffer.from(code));
  return { code };
}

function bundleKey(): string {
  const { resolve } = createRequire(import.meta.url);
  const manifests = ['worker', 'workflow'].map((part) =>
    resolve(`@temporalio/${part}/package.json`),
  );
  const hash = createHash('sha256');
  // Paths count too, as a bundle's stack traces name them.
  for (const path of [workflowsPath, ...manifests]) hash.update(path).update(readFileSync(path));
  return hash.digest('hex');
}
