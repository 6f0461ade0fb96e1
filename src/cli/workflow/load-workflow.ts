import { importModule } from '../../config/import-module.js';
import { messageOf } from '../../core/errors.js';
import { workflowOption } from '../../workflow/definition.js';
import { adopt, type Workflow } from '../../workflow/workflow.js';
import { UsageError } from '../exit.js';
import type { SandboxFlags } from '../flags.js';
import { loadConfig } from '../settings.js';
import { sendConsoleToStderr } from '../terminal/redirect-console.js';

/** A file's default export. The file sees `.env`, and runs on the host, unconfined. */
export async function loadWorkflow(
  path: string,
  { config }: Pick<SandboxFlags, 'config'>,
): Promise<Workflow> {
  sendConsoleToStderr();
  await loadConfig({ config });
  const exported = await importModule(path, 'the workflow').catch((cause: unknown) => {
    if (!messageOf(cause).includes("experimental syntax 'decorators'")) throw cause;
    const advice = 'decorators are read only in TypeScript. Give the file the extension .ts.';
    throw new UsageError(`${path} could not be loaded: ${advice}`, { cause });
  });

  // CommonJS has no `default`.
  const flow = workflowOption.safeParse(Reflect.get(Object(exported), 'default') ?? exported).data;
  if (flow) return adopt(flow);
  throw new UsageError(
    `${path} has no workflow as its default export. Write: export default workflow({ … }).phase(…).`,
  );
}
