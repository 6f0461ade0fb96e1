import { BaseSequencer, type TestSpecification } from 'vitest/node';

/** Files that take far longer than their size suggests. One that began late would end alone. */
const LONGEST = [
  'test/kill-and-resume.test.ts',
  'test/workflow/temporal.test.ts',
  'test/real-servers.test.ts',
  'src/models/embedded/embedded-model.test.ts',
  'test/conformance/',
  'test/cli/',
  'test/workflow/',
];

/** Vitest's own order goes by size until it has timed a run, and so always in a fresh clone. */
export class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rankOf = ({ moduleId }: TestSpecification) => {
      const rank = LONGEST.findIndex((path) => moduleId.includes(path));
      return rank === -1 ? LONGEST.length : rank;
    };
    return (await super.sort(files)).toSorted((a, b) => rankOf(a) - rankOf(b));
  }
}
