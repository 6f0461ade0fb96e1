import * as z from 'zod';
import { optionsObject } from '../core/options.js';
import { isRecord } from '../core/values.js';

/** A service of a Compose project that is up. Of several replicas, the first is used. */
export interface ComposeService {
  project: string;
  service: string;
}

/** A running container: its name or id, one that Testcontainers started, or a Compose service. */
export type ContainerOption = string | { getId(): string } | ComposeService;

// These go into the paths of requests to the engine, so only what Docker itself allows may pass.
const NAME = /^[a-z\d][\w.-]*$/i;
const IMAGE = /^[a-z\d][\w.:@-]*(\/[a-z\d][\w.:@-]*)*$/i;

/** Checks `image`. */
export const imageOption = z.string().regex(IMAGE, 'expected a name such as "python:3.12-slim"');

/** Checks a name that Docker gave a container, a network, a project or a service. */
export const dockerName = z.string().regex(NAME, 'expected letters, digits, "_", "." and "-"');

/** Checks `container`. */
export const containerOption = z.union(
  [
    dockerName,
    z.custom<{ getId(): string }>((given) => isRecord(given) && typeof given.getId === 'function'),
    optionsObject({ project: dockerName, service: dockerName }),
  ],
  'expected a name or id, a started Testcontainers container, or { project, service }',
);
