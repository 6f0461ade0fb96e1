// FORWARD: `agent.store` and `agent.memory` are public, and `isDelegate` is in ../team.js.
import type { Agent } from '../agent.js';

export { isDelegate as isHandoffTarget } from '../team.js';
export const specialistIn = (agent: Agent) => ({ options: agent });
