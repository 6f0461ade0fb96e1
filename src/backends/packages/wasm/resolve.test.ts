import fc from 'fast-check';
import { assert, expect, test } from 'vitest';
import { parseRequirement, type Requirement } from '../requirements.js';
import { type Candidate, meets, resolve } from './resolve.js';

const requirement = (text: string) => parseRequirement(text) ?? assert.fail(text);

function release(name: string, version: number, requires: string[], onFetch = () => {}) {
  const needs = requires.map(requirement);
  return {
    name,
    needs,
    version: String(version),
    isPyodideBuild: false,
    async dependencies() {
      onFetch();
      return needs;
    },
  };
}

function resolveAmong<Choice extends Candidate>(roots: Requirement[], releases: Choice[]) {
  return resolve(roots, async function* (name) {
    yield* releases.filter((each) => each.name === name);
  });
}

test('finds a consistent choice whenever trying them all would', async () => {
  const names = [...'abcd'];
  const requires = fc.array(fc.stringMatching(/^[a-d]((==|!=|>=|<=)[1-3])?$/), { maxLength: 3 });
  const graph = fc.array(requires, { minLength: 12, maxLength: 12 });

  const property = fc.asyncProperty(requires, graph, async (wanted, edges) => {
    const roots = wanted.map(requirement);
    const projects = names.map((name, at) =>
      [3, 2, 1].map((version, age) => release(name, version, edges[at * 3 + age] ?? [])),
    );
    type Choice = (typeof projects)[number];
    const isConsistent = (choice: Choice) =>
      [...roots, ...choice.flatMap(({ needs }) => needs)].every((need) =>
        choice.some((each) => each.name === need.name && meets(each, need)),
      );
    const everyChoice = projects.reduce<Choice[]>(
      (choices, project) => choices.flatMap((some) => [some, ...project.map((r) => [...some, r])]),
      [[]],
    );

    const resolution = await resolveAmong(roots, projects.flat());
    if ('chosen' in resolution) expect(isConsistent(resolution.chosen)).toBe(true);
    else expect(everyChoice.some(isConsistent)).toBe(false);
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

test('does not fetch versions that a known clash rules out, or that are beside the point', async () => {
  const fetched = new Set<string>();
  const history = (name: string) =>
    Array.from({ length: 200 }, (_, age) =>
      release(name, 200 - age, [], () => void fetched.add(`${name} ${200 - age}`)),
    );
  const releases = [...history('old'), ...history('bystander'), release('app', 1, ['old<3'])];

  await resolveAmong(['old', 'bystander', 'app'].map(requirement), releases);
  expect([...fetched]).toEqual(['old 200', 'bystander 200', 'old 2']);
});
