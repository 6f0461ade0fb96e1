// FORWARD
export { checkName } from './version.js';
