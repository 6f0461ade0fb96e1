/** As much of Node's `Buffer` as the value encoding uses. The build puts it in that one's place. */
export const Buffer = {
  from(source: string | ArrayBuffer, offset: number, length?: number) {
    if (typeof source === 'string') return callMethod(Uint8Array, 'fromBase64', source);
    return { toString: () => callMethod(new Uint8Array(source, offset, length), 'toBase64') };
  },
};

/** QuickJS has the base64 methods, but Node 20 does not, so the project's types leave them out. */
function callMethod(target: object, name: string, ...given: unknown[]): unknown {
  return Reflect.apply(Reflect.get(target, name), target, given);
}
