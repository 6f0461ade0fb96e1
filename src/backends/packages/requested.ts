import { CodewrightError } from '../../core/errors.js';
import { withoutCredentials } from './credentials.js';
import { parseRequirement, type Requirement } from './standards/requirement.js';

// Such text can be a valid name or version, but pip and uv would look for a file.
const ARCHIVE = /\.(?:whl|zip|tar|t[gbxl]z|gz|bz2|xz|lz|lzma|zst)\s*(?:\[|$)/i;

/** Reads the `packages` option. What passes can be taken for no URL, path or flag. */
export function parseRequested(requirements: readonly string[]): Requirement[] {
  return requirements.map((text) => {
    const requirement = ARCHIVE.test(text) ? undefined : parseRequirement(text);
    if (requirement) return requirement;

    throw new CodewrightError(
      'invalid-option',
      `packages: ${JSON.stringify(withoutCredentials(text))} is not a package name with optional ` +
        'extras and versions, such as "pandas" or "pandas[excel]>=2,<4". ' +
        'URLs, paths, markers and installer options are not accepted.',
    );
  });
}
