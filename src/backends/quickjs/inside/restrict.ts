import { namedError } from './errors.js';

function refusal(name: string) {
  // Not an arrow, so that `new Function` gets the same error.
  return function refuse(): never {
    throw namedError(
      'PolicyError',
      `the builtin '${name}' is not allowed. All builtins are allowed except: eval, Function`,
    );
  };
}

/** Takes away the ways to run text as code. It is a guard rail; the engine is the boundary. */
export function restrictBuiltins(): void {
  const kinds = [() => {}, async () => {}, function* () {}, async function* () {}];
  for (const prototype of kinds.map(Object.getPrototypeOf)) {
    const value = Object.assign(refusal('Function'), { prototype });
    Object.defineProperty(prototype, 'constructor', { value });
  }
  Object.assign(globalThis, { eval: refusal('eval'), Function: Function.prototype.constructor });
}
