// Boots a realm as a worker does, then walks all that can be reached in it, looking for objects of
// this realm. It prints what it found. To test the walk, it hides one there and walks again.
// Its arguments are the path of a bundle of load-realm.ts, and the sources. stdin is an image.
import { pathToFileURL } from 'node:url';
import { types } from 'node:util';

const { loadRealm } = await import(pathToFileURL(process.argv[2]));
const { imageBytes, ...sources } = JSON.parse(process.argv[3]);

let isThrowing = false;
const hostCall = (size) => {
  if (isThrowing) throw new Error('a host error');
  return size;
};
const names = [
  'read',
  'write',
  'wait',
  'readMounted',
  'fillRandom',
  'now',
  'isStopWanted',
  'shield',
];
const realm = await loadRealm(sources);
const image = realm.readBytes(0, imageBytes);
const machine = await realm.start(Object.fromEntries(names.map((name) => [name, hostCall])), image);
const interpreter = realm.entry.resume(machine, image, 2 ** 20);
const problem = interpreter.load();
if (problem) throw new Error(problem);
const { runtime } = machine;
// A guest that uses ctypes can load Pyodide's bridge, so the walk covers that too.
runtime._PyImport_ImportModule(runtime.stringToNewUTF8('_pyodide'));

const { global } = realm;

function attempt(action) {
  try {
    return action();
  } catch (error) {
    return error;
  }
}

isThrowing = true;
const roots = {
  global,
  machine,
  interpreter,
  entry: realm.entry,
  hostError: attempt(() => global.performance.now()),
  deviceError: attempt(() => runtime.FS.write(runtime.FS.streams[1], runtime.HEAP8, 0, 1)),
  evalError: attempt(() => global.eval('1')),
  functionError: attempt(() => global.constructor.constructor('return process')),
  stack: new global.Error().stack,
};

/** Every object of a realm leads to that realm's `Object.prototype`, or has no prototype at all. */
function isHostObject(value) {
  for (let link = value; link; link = Object.getPrototypeOf(link)) {
    if (link === Object.prototype) return true;
  }
  return false;
}

function* neighboursOf(value) {
  yield ['[[Prototype]]', Object.getPrototypeOf(value)];
  if (types.isMap(value)) for (const entry of value) yield* entry.map((item) => ['[[Map]]', item]);
  if (types.isSet(value)) for (const item of value) yield ['[[Set]]', item];
  if (types.isTypedArray(value)) return yield ['buffer', value.buffer];

  for (const key of Reflect.ownKeys(value)) {
    const { value: own, get, set } = Object.getOwnPropertyDescriptor(value, key) ?? {};
    const got = get && attempt(() => Reflect.apply(get, value, []));
    for (const item of [own, get, set, got]) yield [String(key), item];
  }
}

function walk() {
  const paths = new Map(
    Object.entries(roots)
      .filter(([, root]) => Object(root) === root)
      .map(([name, root]) => [root, name]),
  );
  const leaks = [];
  for (const [value, path] of paths) {
    if (isHostObject(value)) {
      leaks.push(path);
      continue;
    }
    for (const [key, next] of neighboursOf(value)) {
      if (Object(next) === next && !paths.has(next)) paths.set(next, `${path}.${key}`);
    }
  }
  return { visited: paths.size, leaks };
}

const found = walk();
runtime.FS.root.contents.dev.planted = new global.Map([[1, () => {}]]);
const leaksOncePlanted = walk().leaks;

const errors = [roots.hostError, roots.deviceError, roots.evalError, roots.functionError].map(
  (error) => error.name,
);
console.log(
  JSON.stringify({
    ...found,
    leaksOncePlanted,
    errors,
    stack: roots.stack ?? null,
    globals: Object.getOwnPropertyNames(global),
  }),
);
process.exit(0);
