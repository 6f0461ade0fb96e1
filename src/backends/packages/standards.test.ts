import { compare } from '@renovatebot/pep440';
import fc from 'fast-check';
import { assert, expect, test } from 'vitest';
import { projectPage, wheel } from '../../../test/support/package-index.js';
import { parseMetadata } from './installed.js';
import { parseProjectPage, parseWheelName, supportedTags } from './package-index.js';
import {
  formatRequirement,
  missingPackages,
  parseRequirement,
  parseSpecifiers,
  satisfies,
} from './requirements.js';
import { evaluateMarker } from './wasm/dependencies.js';

const anyVersion = fc.stringMatching(
  /^(1!)?[0-2](\.[0-2]){1,2}((a|b|rc)[01])?(\.post[01])?(\.dev[01])?$/,
);
const anyName = fc.stringMatching(/^[a-z]{1,5}([-_.][A-Z0-9]{1,3})?$/);

function meets(text: string, range: string) {
  return satisfies(text, parseSpecifiers(range) ?? assert.fail(`${range} is no range`));
}

test('versions sort in the standard order', () => {
  const ordered = `0.9 1.dev3 1a1.dev0 1-ALPHA.1 1a1.post0 1b 1c2 1.0 1+a 1+a.1 1+b 1+2 1+10
    1.post1.dev0 1-1 v1.0.1 1.9 1.10 1!0`.split(/\s+/);
  const sorted = ordered.toReversed().sort(compare);
  expect(sorted).toEqual(ordered);
});

test.each([
  ['==1.0', '1 1.0.0 1.0+x', '1.0.post1 1.0rc1'],
  ['==1.0+x', '1.0+x', '1.0 1.0+y'],
  ['==1.0.*', '1 1.0.9 1.0rc1', '1.1 1!1.0'],
  ['~=1.4.2', '1.4.2 1.4.9', '1.4.1 1.5'],
  ['<2', '1.9 1.9rc1', '2 2rc1 2.dev0'],
  ['<2rc2', '2rc1', '2rc2'],
  ['>1', '1.0.1', '1 1.post1 1+x'],
  ['>1rc1', '1rc2 1 1.post1', '1rc1 1rc1.post1'],
  ['>=1, !=1.5.*, <=2', '1 2+x', '1.5.1 2.post0'],
  ['>1.post1', '1.post2 1.1', '1 1.post1'],
  ['===1.0', '1.0', '1'],
])('%s admits %s, and not %s', (range, admitted, refused) => {
  const all = `${admitted} ${refused}`.split(' ');
  expect(all.filter((each) => meets(each, range)).join(' ')).toBe(admitted);
});

test('specifiers agree with the order of versions', () => {
  const property = fc.property(anyVersion, anyVersion, (a, b) => {
    const order = compare(a, b);
    expect(Math.sign(order) + Math.sign(compare(b, a))).toBe(0);
    expect(meets(a, `>=${b}`)).toBe(order >= 0);
    expect(meets(a, `!=${b}`)).toBe(order !== 0);
    if (meets(a, `<${b}`)) expect(order).toBeLessThan(0);
    if (meets(a, `>${b}`)) expect(order).toBeGreaterThan(0);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('a requirement that is read is written back as one safe word, which reads the same', () => {
  const noise = fc.constantFrom(...' -,./@;[]()\n', '[a_b]', '>=', '==', '~=', '.*');
  const texts = fc.array(fc.oneof(anyName, anyVersion, noise), { maxLength: 5 });
  const property = fc.property(anyName, texts, (name, parts) => {
    const requirement = parseRequirement(parts.join('')) ?? parseRequirement(name + parts.join(''));
    if (!requirement) return;

    expect(formatRequirement(requirement)).toMatch(/^[a-z\d][^\s/@;]*$/);
    expect(parseRequirement(formatRequirement(requirement))).toEqual(requirement);
  });
  fc.assert(property, { seed: 2, numRuns: 1000 });
});

test.each(['a===../b', 'a>=1.*', 'a~=1', 'a>1+x', 'a==1rc1.*', 'a=1'])('%s is refused', (text) => {
  expect(parseRequirement(text)).toBeUndefined();
});

test('a package is missing if it is absent or of another version', () => {
  const present = { Py_YAML: '6.0', numpy: '1.26', odd: 'unknown' };
  const wanted = ['py-yaml>=6', 'numpy >= 2', 'odd>1', 'pandas'];
  expect(missingPackages(wanted, present)).toEqual(['numpy>=2', 'pandas']);
});

const variables = new Map(
  Object.entries({ python_version: '3.14', os_name: 'posix', extra: 'a-b' }),
);

test('a marker has the value of the formula that it spells', () => {
  const atom = fc.constantFrom<[string, boolean]>(
    ['python_version > "3.9"', true],
    ["'3.14'!=python_version", false],
    ['os.name not  in "nt or java"', true],
    ['"six" in os_name', true],
    ['os_name == "nt"', false],
    ['extra == "A_B"', true],
  );
  const formula = (term: typeof atom) =>
    fc
      .array(fc.array(term, { minLength: 1, maxLength: 3 }), { minLength: 1, maxLength: 3 })
      .map((groups): [string, boolean] => [
        `(${groups.map((group) => group.map(([text]) => text).join(' and ')).join(' or ')})`,
        groups.some((group) => group.every(([, value]) => value)),
      ]);

  const property = fc.property(formula(fc.oneof(atom, formula(atom))), ([text, value]) => {
    expect(evaluateMarker(text, variables)).toBe(value);
  });
  fc.assert(property, { seed: 3 });
});

test.each([
  '',
  'os_name',
  'os_name = "a"',
  'other == "a"',
  '(extra == "a"',
  'extra == "a" or',
  'extra == "',
])('the marker %j is malformed', (marker) =>
  expect(() => evaluateMarker(marker, variables)).toThrow(SyntaxError),
);

test("both forms of a project's page give the same wheels", () => {
  const listed = fc.record({
    name: anyName,
    version: anyVersion,
    yanked: fc.boolean(),
    requiresPython: fc.constantFrom(undefined, '>=3.8,<4'),
  });
  const property = fc.property(listed, (facts) => {
    const file = { ...wheel(facts.name, facts.version, { tag: 'py2.py3-none-any' }), ...facts };

    for (const form of ['json', 'html'] as const) {
      const [read] = parseProjectPage(projectPage([file], form), 'http://index.invalid/simple/a/');
      const { fileName, sha256, requiresPython, yanked: isYanked } = file;
      expect(read).toMatchObject({ name: fileName, sha256, requiresPython, isYanked });
      expect(read?.url.pathname).toBe(`/files/${fileName}`);
    }
    expect(parseWheelName(file.fileName)).toMatchObject({
      version: facts.version,
      tags: ['py2-none-any', 'py3-none-any'],
    });
    expect(parseWheelName(`../${file.fileName}`)).toBeUndefined();
  });
  fc.assert(property, { seed: 4 });
});

test('older stable-ABI wheels fit, and newer ones do not', () => {
  const tags = supportedTags('3.14.2', ['wasm']);
  expect(tags).toEqual(
    expect.arrayContaining(['cp39-abi3-wasm', 'py3-none-wasm', 'py39-none-any']),
  );
  for (const tag of ['cp315-abi3-wasm', 'cp313-cp313-wasm']) expect(tags).not.toContain(tag);
});

test('metadata is read from the headers, whatever the description says', () => {
  const property = fc.property(fc.array(anyName), fc.string(), (names, description) => {
    const headers = ['License: a', ' Requires-Dist: b', ...names.map((n) => `requires-dist: ${n}`)];
    const text = `${headers.join('\n')}\n\n${description}\nRequires-Dist: c`;
    expect(parseMetadata(text).requiresDist).toEqual(names);
  });
  fc.assert(property, { seed: 5 });
});
