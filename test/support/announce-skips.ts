import { HAS_DOCKER, NO_DOCKER } from './docker-setting.js';

export default function setUp() {
  return () => {
    if (!HAS_DOCKER) console.warn(`${process.env.CI ? 'Missing' : 'Skipped'}: ${NO_DOCKER}`);
  };
}
