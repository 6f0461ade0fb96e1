import { normaliseName } from './requirement.js';
import { parseVersion, type Version } from './version.js';

/** What a wheel's file name says of it. */
interface WheelName {
  name: string;
  version: Version;
  build: number;
  /** Each `python-abi-platform` that it runs on. */
  tags: string[];
}

const WHEEL_NAME = /^([\w.]+)-([\w.!+]+)(?:-(\d+)[\w.]*)?-([\w.]+)-([\w.]+)-([\w.]+)\.whl$/;

/** Reads a wheel's file name. One that passes holds no path separator. */
export function parseWheelName(fileName: string): WheelName | undefined {
  const [, name = '', text = '', build = -1, ...sets] = WHEEL_NAME.exec(fileName) ?? [];
  const version = parseVersion(text);
  if (!version) return undefined;

  const [pythons = [], abis = [], platforms = []] = sets.map((set) => set.split('.'));
  const tags = pythons.flatMap((python) =>
    abis.flatMap((abi) => platforms.map((platform) => `${python}-${abi}-${platform}`)),
  );
  return { name: normaliseName(name), version, build: Number(build), tags };
}

/** The tags that a CPython 3 on `platforms` can run, best first. Pure wheels come last. */
export function supportedTags(python: Version, platforms: readonly string[]): string[] {
  const [, minor = 0] = python.release;
  const minors = Array.from({ length: minor + 1 }, (_, age) => minor - age);
  const compiled = [`cp3${minor}-cp3${minor}`, ...minors.map((each) => `cp3${each}-abi3`)];
  const pure = [`cp3${minor}-none`, 'py3-none', ...minors.map((each) => `py3${each}-none`)];

  return [
    ...platforms.flatMap((platform) => [...compiled, ...pure].map((tag) => `${tag}-${platform}`)),
    ...pure.map((tag) => `${tag}-any`),
  ];
}
