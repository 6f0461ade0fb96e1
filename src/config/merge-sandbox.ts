import type { SandboxOptions } from '../backends/options.js';
import { workspaceSettingsOf } from '../kernel/workspace/options.js';
import type { SharedConfig } from './config.js';

/** Where code runs: a backend, or `container` for one that is running already. */
export function placeOf({ backend = 'auto', image, container, jail }: SandboxOptions) {
  if (backend !== 'auto' && backend !== 'docker') return backend;
  if (container) return 'container';
  if (image) return 'docker';
  return jail && backend === 'auto' ? 'native' : backend;
}

/** Whether `python` names something in a container there, and not on the host. */
export const isInDocker = (place: unknown): boolean => place === 'docker' || place === 'container';

/** The fields of `base`, and over them those of `over` that are not undefined. */
export function overlay<Fields extends object>(base: Fields, over: Partial<Fields> = {}): Fields {
  const given = Object.entries(over).filter(([, value]) => value !== undefined);
  return { ...base, ...Object.fromEntries(given) };
}

/** The sandbox that the levels of a config ask for, each merged over those before it. */
export function sandboxOf(...levels: SharedConfig[]): SandboxOptions {
  return levels
    .flatMap(({ sandbox = {}, policy }) => [sandbox, { policy }])
    .reduce(mergeSandbox, {});
}

/** Limits, policy, variables and the workspace merge field by field, and lists are replaced. */
export function mergeSandbox(base: SandboxOptions, over: SandboxOptions): SandboxOptions {
  return {
    ...overlay(overlay<SandboxOptions>({}, keptFrom(base, over)), over),
    ...(base.env && { env: overlay(base.env, over.env) }),
    ...(typeof base.workspace === 'object' &&
      over.workspace && {
        workspace: overlay(base.workspace, workspaceSettingsOf(over.workspace)),
      }),
    limits: overlay(base.limits ?? {}, over.limits),
    policy: overlay(base.policy ?? {}, over.policy),
  };
}

/** When `over` moves the code elsewhere, the options that belong to the old place are dropped. */
function keptFrom(base: SandboxOptions, over: SandboxOptions): SandboxOptions {
  const from = placeOf(base);
  const to = placeOf(over);
  const staysInDocker = isInDocker(from) && to === 'docker' && !over.image;
  if (from === to || staysInDocker || (to === 'auto' && !over.backend)) return base;

  const {
    backend,
    jail,
    image,
    network,
    container,
    python,
    workDir,
    mounts,
    installs,
    ...anywhere
  } = base;
  const isList = typeof network === 'object';
  const keepsWorkDir = from !== 'container' && (to === 'local' || to === 'docker');
  return {
    ...anywhere,
    python: to !== 'wasm' && isInDocker(from) === isInDocker(to) ? python : undefined,
    workDir: keepsWorkDir ? workDir : undefined,
    network:
      to === 'docker' || (isList && to !== 'local' && to !== 'container') ? network : undefined,
    installs: isInDocker(to) ? undefined : installs,
    mounts: to === 'container' ? undefined : mounts,
  };
}
