import { fileURLToPath } from 'node:url';

/** The folder that holds package.json. This module is two levels below it, in `dist/` too. */
export const packageRoot: string = fileURLToPath(new URL('../..', import.meta.url));
