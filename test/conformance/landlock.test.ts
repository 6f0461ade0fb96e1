import { onBackend } from '../support/backends.js';
import { conformance } from './suite/conformance.js';

onBackend('landlock', 'conformance', conformance);
