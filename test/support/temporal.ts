const { CODEWRIGHT_TEST_TEMPORAL, CI } = process.env;

export const NO_TEMPORAL =
  'the Temporal tests need CODEWRIGHT_TEST_TEMPORAL, the address of a server such as `temporal server start-dev` starts.';

export const isTemporalNamed = Boolean(CODEWRIGHT_TEST_TEMPORAL);

/** In CI the tests always run, and fail if no server is named. */
export const hasTemporal = isTemporalNamed || Boolean(CI);

/** Tests use only a server that was named for them, never the default one. */
export function temporalAddress(): string {
  if (!CODEWRIGHT_TEST_TEMPORAL) throw new Error(NO_TEMPORAL);
  return CODEWRIGHT_TEST_TEMPORAL;
}
