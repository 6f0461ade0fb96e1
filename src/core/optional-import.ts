import { CodewrightError, messageOf, systemCodeOf } from './errors.js';

/** Loads an optional package. If it is missing, the error gives the command that installs it. */
export async function importOptional<Module>(
  load: () => Promise<Module>,
  { install, neededBy, otherwise }: { install: string; neededBy: string; otherwise?: string },
): Promise<Module> {
  try {
    return await load();
  } catch (cause) {
    const problem =
      systemCodeOf(cause) === 'ERR_MODULE_NOT_FOUND'
        ? 'is not installed'
        : `failed to load (${messageOf(cause)})`;
    const advice = [`Run \`npm install ${install}\`.`, otherwise].filter(Boolean).join(' ');
    const message = `${neededBy} needs a package that ${problem}. ${advice}`;
    throw new CodewrightError('missing-dependency', message, { cause });
  }
}
