// What is transferred to a closed port is freed at once.
const { port1: nowhere } = new MessageChannel();
nowhere.close();

/**
 * Gives back the memory of a chunk that nobody will read again, unless other chunks share it. Left
 * to the garbage collector, a long run of chunks takes over twice as long to pass on.
 */
export function free({ buffer, byteLength }: Uint8Array): void {
  if (buffer instanceof ArrayBuffer && buffer.byteLength === byteLength) {
    nowhere.postMessage(null, [buffer]);
  }
}
