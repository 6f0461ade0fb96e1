import fc from 'fast-check';

function setting(name: string): number {
  const value = Number(process.env[name] || 1);
  if (Number.isInteger(value) && value > 0) return value;
  throw new Error(`${name} must be a whole number above 0.`);
}

/** For `fc.assert`. CODEWRIGHT_FUZZ_TIMES multiplies the runs, and CODEWRIGHT_FUZZ_SEED picks them. */
export function fuzzRuns(usualRuns: number): { seed: number; numRuns: number } {
  return {
    seed: setting('CODEWRIGHT_FUZZ_SEED'),
    numRuns: usualRuns * setting('CODEWRIGHT_FUZZ_TIMES'),
  };
}

/** Sound input with stretches replaced by `filler` or repeated, and perhaps cut short. */
export function damaged<Item>(
  sound: fc.Arbitrary<Item[]>,
  filler: fc.Arbitrary<Item>,
): fc.Arbitrary<Item[]> {
  const place = fc.noBias(fc.nat());
  const edit = fc.tuple(place, fc.nat(4), fc.option(fc.array(filler, { maxLength: 3 })));
  return fc
    .tuple(sound, fc.array(edit, { maxLength: 3 }), fc.option(place, { freq: 2 }))
    .map(([given, edits, end]) => {
      const items = [...given];
      for (const [spot, count, added] of edits) {
        const at = spot % (items.length + 1);
        if (added) items.splice(at, count, ...added);
        else items.splice(at, 0, ...items.slice(at, at + 8 * count));
      }
      return end === null ? items : items.slice(0, end % (items.length + 1));
    });
}
