import { once } from 'node:events';
import { registryFolder } from '../config/files.js';
import type { Authenticate } from '../server/callers.js';
import { type JwtOptions, verifyJwts } from '../server/jwt.js';
import { printEntry } from '../server/monitor.js';
import { serve as listen } from '../server/serve.js';
import { openRegistry } from '../toolsmith/registry/registry.js';
import type { Workflow } from '../workflow/workflow.js';
import { interruptible, UsageError } from './exit.js';
import { type AgentFlags, flagsOf, optionsOf } from './flags.js';
import { openAgent } from './run.js';
import type { Session } from './session.js';
import { print, printJson, say } from './terminal/print-result.js';
import { loadWorkflow } from './workflow/workflow.js';

interface ServeFlags extends Omit<AgentFlags, 'workflow' | 'out'>, Partial<JwtOptions> {
  token?: string;
  workflow?: string[];
}

/** `codewright serve` */
export async function serve(session: Session, given: ServeFlags): Promise<void> {
  // These flags are kept with each run, and the server's own, such as its token, must not be.
  const { workflow: files = [], ...flags } = given;
  for (const flag of [...flagsOf('serve'), ...flagsOf('jwt')])
    Reflect.deleteProperty(flags, flag.attributeName());
  const authenticate = authenticatorOf(given);

  const workflows: Workflow[] = [];
  for (const path of files) workflows.push(await loadWorkflow(path, flags));

  const { agent, config } = await openAgent(session, flags, { asks: false });
  const chosen = given.token ?? (process.env.CODEWRIGHT_TOKEN || undefined);
  const server = await listen({
    ...optionsOf('serve', given),
    agent,
    authenticate,
    // On a terminal, an open console's requests would bury all else.
    log: (entry) =>
      (process.stderr.isTTY && entry.method === 'GET' && entry.status === 200) || printEntry(entry),
    workflows,
    registry:
      flags.registry === false
        ? undefined
        : await openRegistry(registryFolder(config, flags.registry)),
    token: chosen,
  });
  const { url, token } = session.own(server);
  // A browser sends no fragment, so the token reaches no log.
  const links = `Console: ${url}/#token=${encodeURIComponent(token)}
API:     ${url}/v1, with "Authorization: Bearer ${token}"`;

  // What is no terminal is often a container's log, where a lasting token must not be.
  const isLogged = chosen !== undefined && !process.stdout.isTTY;

  await interruptible((signal) => {
    if (flags.json) printJson({ url, token });
    else print(isLogged ? `Console: ${url}/\nAPI:     ${url}/v1, with your token` : links);
    return once(signal, 'abort');
  });
  say('Letting runs end. Unfinished ones can be resumed. Ctrl-C stops now.');
}

function authenticatorOf({
  jwks,
  issuer,
  audience,
  adminRole,
}: ServeFlags): Authenticate | undefined {
  if (jwks && issuer && audience) return verifyJwts({ jwks, issuer, audience, adminRole });
  if ([jwks, issuer, audience, adminRole].every((flag) => flag === undefined)) return undefined;
  throw new UsageError('To verify JWTs, give all of --jwks, --issuer and --audience.');
}
