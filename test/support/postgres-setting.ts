export const POSTGRES = process.env.CODEWRIGHT_TEST_POSTGRES;

export const NO_POSTGRES =
  'the PostgreSQL tests need CODEWRIGHT_TEST_POSTGRES, the URL of a server in which they may make databases.';

/** In CI the tests always run, and fail if no server is named. */
export const hasPostgres = Boolean(POSTGRES || process.env.CI);

/** The project `postgres` runs some test files again, with every scratch store in that server. */
export const ON_POSTGRES = process.env.CODEWRIGHT_TEST_STORE === 'postgres';
