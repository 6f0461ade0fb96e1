/** A tool refused its arguments, was denied, or threw. */
export class ToolError extends Error {}
Object.defineProperty(ToolError.prototype, 'name', { value: 'ToolError', writable: true });

/** An error that has a name and no class of its own. */
export function namedError(name: string, message: string): Error {
  return Object.defineProperty(new Error(message), 'name', { value: name, writable: true });
}

/** Stands for `import` and `require`. */
export function refuseModule(name: unknown): never {
  throw namedError(
    'ModuleNotFoundError',
    `cannot import '${String(name)}': there are no modules here. Tools, final_answer, readFile and writeFile are globals`,
  );
}
