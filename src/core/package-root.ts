import { fileURLToPath } from 'node:url';

/** The folder that holds package.json. It is the same from `src/` and from `dist/`. */
export const packageRoot: string = fileURLToPath(new URL('../..', import.meta.url));
