import { messageOf } from '../../../core/errors.js';
import { encodeToSend, isRecord } from '../../../core/values.js';
import { toScriptKey } from '../../../tools/script-syntax.js';
import type { Binding } from '../../../tools/signature.js';
import { ToolError } from './errors.js';
import { host } from './host.js';
import { takeReadings } from './readings.js';
import { request } from './requests.js';

/** A tool as an async function of one object. */
export function toolFunction(binding: Binding): (...given: unknown[]) => Promise<unknown> {
  const { name } = binding;
  const call = async (...given: unknown[]) => {
    const result = await request((id) => {
      try {
        const input = JSON.stringify(encodeToSend(inputOf(binding, given)));
        host.callTool(id, name, input, takeReadings());
      } catch (error) {
        throw new ToolError(`bad arguments for ${name}: ${messageOf(error)}`);
      }
    }, new ToolError());
    return binding.endsCell ? finalAnswer(null) : result;
  };
  return Object.defineProperty(call, 'name', { value: name });
}

/** Gives the answer, and ends the cell there and then, as `process.exit` would. */
export function finalAnswer(...given: unknown[]): never {
  if (given.length !== 1) throw new TypeError('final_answer takes one value');
  try {
    host.answer(JSON.stringify(encodeToSend(given[0])));
  } catch (error) {
    throw new TypeError(`final_answer: ${messageOf(error)}`);
  }
  for (;;) {
    // The engine looks for an interrupt only now and then.
  }
}

function inputOf({ name, parameters, takesAnyKeyword }: Binding, given: unknown[]) {
  const [input = {}] = given;
  const keys = parameters.map(({ key }) => toScriptKey(key));
  const usage = `await ${name}(${keys.length > 0 ? `{ ${keys.join(', ')} }` : ''})`;
  if (input instanceof Promise) throw new Error('it was given a promise; await that first');
  if (!isRecord(input) || given.length > 1) throw new Error(`call it as ${usage}`);

  const entries = Object.entries(input).filter(([key, value]) => {
    const parameter = parameters.find((each) => each.key === key);
    if (!parameter && !takesAnyKeyword) throw new Error(`it has no "${key}". Call it as ${usage}`);
    // As in Python, null for an optional that cannot be null means that it was left out.
    return value !== null || !parameter || parameter.required || parameter.nullable;
  });
  return Object.fromEntries(entries);
}
