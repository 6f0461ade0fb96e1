/** Tiny shared libraries for Emscripten. Every byte is under 128, so they pass as text in a wheel. */

const text = (value: string) => [value.length, ...Buffer.from(value)];
const list = (...items: number[][]) => [items.length, ...items.flat()];
const section = (id: number, bytes: number[]) => [id, bytes.length, ...bytes];
const body = (...code: number[]) => [code.length + 2, 0, ...code, 0x0b];

const I32 = 0x7f;
/** Type 0 is `() -> i32`, and type 1 is `() -> ()`. */
const TYPES = section(1, list([0x60, 0, 1, I32], [0x60, 0, 0]));

function library(linking: number[], ...sections: number[][]): string {
  const header = [0, ...Buffer.from('asm'), 1, 0, 0, 0];
  const dylink = section(0, [...text('dylink.0'), ...linking]);
  return String.fromCharCode(...header, ...dylink, ...TYPES, ...sections.flat());
}

/** Holds a number, to which its initialiser adds 10. `count()` adds 1, and gives the number. */
export function counterLibrary(): string {
  const read = [0x23, 0, 0x28, 2, 0];
  const add = (amount: number) => [0x23, 0, ...read, 0x41, amount, 0x6a, 0x36, 2, 0];
  const memory = [...text('env'), ...text('memory'), 2, 0, 0];
  const address = [...text('env'), ...text('__memory_base'), 3, I32, 0];
  return library(
    section(1, [4, 2, 0, 0]),
    section(2, list(memory, address)),
    section(3, list([0], [1])),
    section(6, list([I32, 0, 0x41, 0, 0x0b])),
    section(
      7,
      list(
        [...text('count'), 0, 0],
        [...text('__wasm_call_ctors'), 0, 1],
        [...text('number'), 3, 1],
      ),
    ),
    section(10, list(body(...add(1), ...read), body(...add(10)))),
  );
}

/** `call()` calls `count()` in the library that it needs, which it looks for in `runPaths` too. */
export function callerLibrary(needed: string, ...runPaths: string[]): string {
  return library(
    [
      ...section(1, [0, 0, 0, 0]),
      ...section(2, list(text(needed))),
      ...section(5, list(...runPaths.map(text))),
    ],
    section(2, list([...text('env'), ...text('count'), 0, 0])),
    section(3, list([0])),
    section(7, list([...text('call'), 0, 1])),
    section(10, list(body(0x10, 0))),
  );
}

/** Cannot be loaded, as it needs the address of a symbol that nothing has. */
export function unlinkableLibrary(): string {
  const missing = [...text('GOT.mem'), ...text('no_such_symbol'), 3, I32, 1];
  return library(section(1, [0, 0, 0, 0]), section(2, list(missing)));
}
