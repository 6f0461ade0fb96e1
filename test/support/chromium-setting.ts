import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';

const { CODEWRIGHT_TEST_CHROMIUM, PATH = '' } = process.env;

export const CHROMIUM =
  CODEWRIGHT_TEST_CHROMIUM ||
  PATH.split(delimiter)
    .flatMap((folder) =>
      ['chromium', 'chromium-browser', 'google-chrome'].map((name) => join(folder, name)),
    )
    .find(existsSync);

export const NO_CHROMIUM =
  "the console's tests need Chromium, on PATH or as CODEWRIGHT_TEST_CHROMIUM.";
