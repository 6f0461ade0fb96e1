import { parse } from 'yaml';
import { messageOf } from '../../core/errors.js';
import { UsageError } from '../exit.js';

/** JSON or YAML that a person wrote. Whole numbers stay exact, however large. */
export function parseData(text: string, name: string): unknown {
  const exact = (_: unknown, value: unknown) =>
    typeof value === 'bigint' && Number.isSafeInteger(Number(value)) ? Number(value) : value;
  try {
    return parse(text.replace(/\r\n?/g, '\n'), exact, { intAsBigInt: true, logLevel: 'error' });
  } catch (cause) {
    const [problem] = messageOf(cause).split(/:?\n/);
    throw new UsageError(`${name} is neither JSON nor YAML: ${problem}.`, { cause });
  }
}
