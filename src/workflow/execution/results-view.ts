import { inspect } from 'node:util';
import { decodeValue } from '../../core/values.js';
import type { Upstream } from '../graph/graph.js';

/**
 * The `results` of one task. Each is decoded when it is first read, so a long workflow stays cheap.
 */
export function resultsView(upstream: Upstream): Record<string, unknown> {
  const decoded = new Map<string, unknown>();
  const has = (name: string | symbol): name is string =>
    typeof name === 'string' && upstream.get(name) !== undefined;
  const read = (name: string) => {
    if (!decoded.has(name)) decoded.set(name, decodeValue(upstream.get(name)));
    return decoded.get(name);
  };

  // `console.log` looks past the traps, at this.
  const shown = {
    [inspect.custom]: () => Object.fromEntries(upstream.names().map((name) => [name, read(name)])),
  };
  return new Proxy(shown, {
    get: (target, name) => (has(name) ? read(name) : Reflect.get(target, name)),
    has: (_, name) => has(name),
    ownKeys: () => upstream.names(),
    getOwnPropertyDescriptor: (_, name) =>
      has(name) ? { value: read(name), enumerable: true, configurable: true } : undefined,
  });
}
