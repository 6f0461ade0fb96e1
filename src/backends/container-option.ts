// FORWARD: import these from ./options.js.
export type { ComposeService, ContainerOption } from './options.js';
