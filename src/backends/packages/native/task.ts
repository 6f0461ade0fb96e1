import type { Workspace } from '../package-cache.js';
import type { PipSettings } from '../pip-settings.js';
import type { Requirement } from '../standards/requirement.js';

/** What to install, for which Python, from where and to where. */
export interface InstallTask extends Workspace {
  requirements: readonly Requirement[];
  executable: string;
  settings: PipSettings;
}
