/** The door through which code adds packages to its own kernel. */

import type * as z from 'zod';
import { CodewrightError, messageOf } from '../../core/errors.js';
import { normaliseName } from '../../core/package-name.js';
import type { ProgressListener } from '../../core/progress.js';
import type { Installer } from '../../kernel/backend.js';
import { DOOR_TOOLS, type Door } from '../../kernel/doors.js';
import { type Install, install } from '../../kernel/protocol.js';
import type { Tool } from '../../tools/tool.js';
import { readInstalled } from './installed.js';
import { formatRequirement, parseRequested, type Requirement, satisfies } from './requirements.js';

const INSTALL_MS = 600_000;

const installInput = install.omit({ pins: true });

type Versions = Install['present'];

/** `allowed` are requirements. What code asks for must meet any versions that they give. */
export function openInstallsDoor(
  allowed: true | readonly string[],
  installer: Installer,
  onProgress: ProgressListener,
): Door {
  const listed = allowed === true ? undefined : parseRequested(allowed);

  /** The requirement as the list permits it. */
  function permit(asked: Requirement): string {
    const entry = listed ? listed.find(({ name }) => name === asked.name) : asked;
    // An extra brings in other packages.
    if (!entry || !asked.extras.every((extra) => entry.extras.includes(extra))) {
      const names = listed?.map(formatRequirement).join(', ') || 'none';
      throw new Error(`${formatRequirement(asked)} may not be installed. These may: ${names}`);
    }
    const specifiers = [...new Set([...asked.specifiers, ...entry.specifiers])];
    return formatRequirement({ ...entry, specifiers });
  }

  /** Undefined if the kernel has all that is asked for. */
  async function obtain({ packages, present, pins }: Install, signal: AbortSignal) {
    const wanted = parseRequested(packages).filter((each) => !isPresent(each, present));
    if (wanted.length === 0) return undefined;
    const requirements = wanted.map(permit);
    const run = (constraints: Versions, preferred: Versions) =>
      installer.install(requirements, { constraints, preferred, signal, onProgress });

    return run(present, pins).catch(async (error: unknown) => {
      if (Object.keys(present).length === 0 || !isAboutVersions(error)) throw error;
      // With a free hand, the installer shows which package it would have replaced.
      const needed = await versionsIn((await run({}, {})).folder);
      const name = Object.keys(needed).find(
        (each) => (present[each] ?? needed[each]) !== needed[each],
      );
      throw name
        ? conflict(`${requirements.join(', ')} needs ${name} ${needed[name]}`, present[name])
        : error;
    });
  }

  const tool: Tool<z.infer<typeof installInput>, Versions> = {
    name: DOOR_TOOLS.install,
    description: 'Installs Python packages for one kernel, and gives their versions.',
    input: installInput,
    timeoutMs: INSTALL_MS,
    async execute(input, { signal }) {
      const installed = await obtain({ ...input, pins: {} }, signal);
      return installed ? versionsIn(installed.folder) : {};
    },
  };

  async function findInstalled(given: Install, signal: AbortSignal) {
    const installed = await obtain(
      given,
      AbortSignal.any([signal, AbortSignal.timeout(INSTALL_MS)]),
    );
    if (!installed) throw new Error('nothing was installed');
    return installer.placeOf(installed.folder);
  }

  return { tools: [tool], errands: {}, settings: { installs: true }, findInstalled, close() {} };
}

function isPresent(asked: Requirement, present: Versions): boolean {
  const version = Object.hasOwn(present, asked.name) ? present[asked.name] : undefined;
  if (version === undefined) return false;
  if (satisfies(version, asked.specifiers)) return asked.extras.length === 0;
  throw conflict(`${formatRequirement(asked)} was asked for`, version);
}

function conflict(need: string, version: string | undefined): Error {
  return new Error(
    `${need}, but this kernel has ${version} already, and a package that may be loaded cannot be replaced. Use that version`,
  );
}

function isAboutVersions(error: unknown): boolean {
  const isOfInstall = error instanceof CodewrightError && error.code === 'package-failed';
  return isOfInstall && /version|conflict|constraint/i.test(messageOf(error));
}

async function versionsIn(folder: string): Promise<Versions> {
  const all = await readInstalled(folder);
  return Object.fromEntries(all.map(({ name, version }) => [normaliseName(name), version]));
}
