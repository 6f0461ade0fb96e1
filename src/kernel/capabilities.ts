import { CodewrightError } from '../core/errors.js';

/** All that a sealed kernel may be offered, and all the limits that it may be held to. */
export const SEALED_CAPABILITIES = [
  'confinement',
  'restore',
  'shell',
  'threads',
  'subprocess',
  'time-limit',
  'memory-limit',
  'disk-limit',
  'cpu-limit',
  'process-limit',
] as const;

/** Those, and the ways in which a kernel may be less than sealed. */
export const CAPABILITIES = [
  ...SEALED_CAPABILITIES,
  'network',
  // The network and the variables are those of the user's container, whatever they hold.
  'own-network',
  'own-environment',
] as const;

/** Something that a backend offers, or a limit that it enforces. */
export type Capability = (typeof CAPABILITIES)[number];

/** Throws unless all that is required is offered. A backend calls this before any slow work. */
export function checkRequired(
  backend: string,
  offered: readonly Capability[],
  required: readonly Capability[],
): void {
  const missing = required.filter((capability) => !offered.includes(capability));
  if (missing.length === 0) return;
  const problem = `The ${backend} backend lacks ${missing.join(' and ')} here, which \`require\` asks for.`;
  throw new CodewrightError('backend-unavailable', `${problem} It has: ${offered.join(', ')}.`);
}
