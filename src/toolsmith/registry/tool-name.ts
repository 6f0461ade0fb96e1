import { CodewrightError } from '../../core/errors.js';
import { isKeyword } from '../../tools/python-syntax.js';

// In lower case, as a name is a folder's too, and some file systems know no other.
const NAME = /^[a-z][a-z\d_]{0,63}$/;
// The kernel's own, and those that Windows keeps for devices.
const TAKEN =
  /^(final_answer|search_tools|create_tool|look_up_tools|hand_off_to_.*|con|prn|aux|nul|com\d|lpt\d)$/;

/** What is wrong with a name for a tool, if anything. */
export function problemWithName(name: unknown): string | undefined {
  if (typeof name !== 'string' || !NAME.test(name)) {
    return `${JSON.stringify(name)} is no name for a tool. Use up to 64 lower-case letters, digits and _, beginning with a letter.`;
  }
  return TAKEN.test(name) || isKeyword(name)
    ? `The name ${name} is reserved. Choose another.`
    : undefined;
}

/** Throws unless it is a name that can be in a path. */
export function checkName(name: string): string {
  const problem = problemWithName(name);
  if (problem) throw new CodewrightError('invalid-option', problem);
  return name;
}
