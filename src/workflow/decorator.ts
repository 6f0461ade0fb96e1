import { CodewrightError } from '../core/errors.js';
import { fieldOf } from '../core/unknown-values.js';
import type { PhaseOptions, PhaseView } from './phase.js';

/** What `@phase(…)` takes. */
export interface PhaseMethodOptions
  extends PhaseOptions<readonly string[], readonly string[], never, unknown> {
  when?: { check(view: PhaseView): unknown }['check'];
}

type PhaseMethod = (context: never) => unknown;
type Decorator = (method: PhaseMethod, context: ClassMethodDecoratorContext) => void;

/** The options of each method that has been marked. */
const marks = new WeakMap<object, object>();

/** Marks a method as a phase, for `workflow(…).phases(instance)`: `@phase({ after })`. */
export function phase(options?: PhaseMethodOptions): Decorator;
/** The same with no options: `@phase`. */
export function phase(method: PhaseMethod, context: ClassMethodDecoratorContext): void;
export function phase(...given: unknown[]): Decorator | undefined {
  if (given.length < 2) return (...applied) => mark(applied, given[0] ?? {});
  mark(given, {});
  return undefined;
}

/** An object's marked methods as phases, in the order they were written, a base class's first. */
export function phasesOf(instance: object): [name: string, options: object][] {
  const prototypes: object[] = [];
  for (let each = Object.getPrototypeOf(instance); each; each = Object.getPrototypeOf(each)) {
    prototypes.unshift(each);
  }

  const marked = new Map<string, object>();
  for (const prototype of prototypes) {
    for (const [key, { value }] of Object.entries(Object.getOwnPropertyDescriptors(prototype))) {
      const options = marks.get(value);
      if (options) marked.set(key, options);
    }
  }
  if (marked.size === 0) {
    throw new CodewrightError(
      'invalid-workflow',
      'phases: pass an instance of a class with @phase methods.',
    );
  }
  return [...marked].map(([key, options]) => [
    key,
    { ...options, run: Reflect.get(instance, key).bind(instance) },
  ]);
}

/** Some loaders still apply decorators the older way, to a prototype and a key. */
function mark([first, key]: unknown[], options: unknown): void {
  const method = typeof key === 'object' ? first : fieldOf(first, String(key));
  if (typeof method === 'function') marks.set(method, Object(options));
}
