// FORWARD: import these from where they are defined.
export { embeddedModelStatus } from './embedded-model.js';
export { RUNTIME_PACKAGE } from './model-source.js';
