/**
 * The latest calls to a registry's tools that failed or were slow. They are a run's data, so they
 * are kept in the cache folder, which is one person's, and not in the registry, which is shared.
 */
import { randomUUID } from 'node:crypto';
import * as fs from 'node:fs';
import { join } from 'node:path';
import { cacheFolder } from '../../core/paths.js';
import { decodeValue } from '../../core/values.js';
import { hashOf } from '../../kernel/state/chunks.js';
import { isForGuest } from '../../runs/users.js';
import { recordedCall, type TestCase } from '../tester/test-case.js';

const MAX_OF_A_TOOL = 20;
const MAX_AGE_MS = 30 * 86_400_000;

const digestOf = (text: string) => hashOf(Buffer.from(text)).slice(0, 32);
const folder = () => join(cacheFolder(), 'tool-calls');

/** Each call is a file, named after its tool and itself, so that one made twice is there once. */
export class CallRecord {
  readonly #registry: string;
  readonly #isOn: boolean;

  constructor(registry: string, isOn: boolean) {
    this.#registry = registry;
    this.#isOn = isOn;
  }

  /** `call` is a kernel's text. What a server's users do is their own, and is not kept. */
  add(name: string, call: string): void {
    if (!this.#isOn || isForGuest()) return;
    fs.mkdirSync(folder(), { recursive: true, mode: 0o700 });
    const draft = join(folder(), randomUUID());
    fs.writeFileSync(draft, call, { mode: 0o600 });
    fs.renameSync(draft, join(folder(), this.#prefixOf(name) + digestOf(call)));
    remove(this.#pathsOf(name).slice(MAX_OF_A_TOOL));
  }

  /** The latest first. Any that is no call is left out. */
  of(name: string): TestCase[] {
    return this.#pathsOf(name).flatMap((path) => {
      try {
        return recordedCall.parse(decodeValue(JSON.parse(fs.readFileSync(path, 'utf8'))));
      } catch {
        return [];
      }
    });
  }

  forget(name: string): void {
    remove(this.#pathsOf(name));
  }

  /** The latest first. It removes the old ones of every tool, as a registry may be gone. */
  #pathsOf(name: string): string[] {
    const files = (fs.existsSync(folder()) ? fs.readdirSync(folder()) : []).map((file) => {
      const path = join(folder(), file);
      const madeAt = fs.statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;
      return { file, path, madeAt, isOld: Date.now() - madeAt > MAX_AGE_MS };
    });
    remove(files.filter(({ isOld }) => isOld).map(({ path }) => path));
    const prefix = this.#prefixOf(name);
    return files
      .filter(({ file, isOld }) => !isOld && file.startsWith(prefix))
      .sort((a, b) => b.madeAt - a.madeAt)
      .map(({ path }) => path);
  }

  #prefixOf(name: string): string {
    return `${digestOf(join(fs.realpathSync(this.#registry), name))}-`;
  }
}

function remove(paths: string[]): void {
  for (const path of paths) fs.rmSync(path, { force: true });
}
