import { CHROMIUM, NO_CHROMIUM } from './chromium-setting.js';
import { HAS_DOCKER, NO_DOCKER } from './docker-setting.js';
import { MODEL_SERVERS, NO_MODEL_SERVERS } from './model-servers-setting.js';
import { NO_POSTGRES, POSTGRES } from './postgres-setting.js';
import { NOT_ALL, RUNS_ALL } from './slow-suites.js';
import { isTemporalNamed, NO_TEMPORAL } from './temporal.js';

export default function setUp() {
  return () => {
    const word = process.env.CI ? 'Missing' : 'Skipped';
    if (!RUNS_ALL) console.warn(`${word}: ${NOT_ALL}`);
    if (!HAS_DOCKER) console.warn(`${word}: ${NO_DOCKER}`);
    if (!CHROMIUM) console.warn(`${word}: ${NO_CHROMIUM}`);
    if (!MODEL_SERVERS) console.warn(`${word}: ${NO_MODEL_SERVERS}`);
    if (!POSTGRES) console.warn(`${word}: ${NO_POSTGRES}`);
    if (!isTemporalNamed) console.warn(`${word}: ${NO_TEMPORAL}`);
  };
}
