declare const Uint8Array: {
  new (buffer: ArrayBuffer, offset: number, length?: number): { toBase64(): string };
  fromBase64(text: string): Uint8Array;
};

/** As much of Node's `Buffer` as the value encoding uses. The build puts it in that one's place. */
export const Buffer = {
  from(source: string | ArrayBuffer, offset: number, length?: number) {
    if (typeof source === 'string') return Uint8Array.fromBase64(source);
    return { toString: () => new Uint8Array(source, offset, length).toBase64() };
  },
};
