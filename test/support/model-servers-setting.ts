/** The folder that has the programs. Tests start servers of their own, and use no other. */
export const MODEL_SERVERS = process.env.CODEWRIGHT_TEST_MODEL_SERVERS;

export const NO_MODEL_SERVERS =
  'the tests of real model servers need CODEWRIGHT_TEST_MODEL_SERVERS, a folder with `ollama` and `llama-server`.';
