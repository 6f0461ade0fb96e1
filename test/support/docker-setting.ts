const { DOCKER_HOST, CODEWRIGHT_TEST_IMAGE } = process.env;

/** Tests use only an engine that was named for them, never the machine's default one. */
export const HAS_DOCKER = Boolean(DOCKER_HOST && CODEWRIGHT_TEST_IMAGE);

export const NO_DOCKER =
  'the Docker tests need DOCKER_HOST, and a CODEWRIGHT_TEST_IMAGE with Python and bash. .ci/docker-engine starts an engine and prints both.';

export function testImage(): string {
  if (!HAS_DOCKER) throw new Error(NO_DOCKER);
  return String(CODEWRIGHT_TEST_IMAGE);
}
