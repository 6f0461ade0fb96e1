export { type Api, createApi } from './server/api.js';
export type { Authenticate, Identity } from './server/callers.js';
export { type JwtOptions, verifyJwts } from './server/jwt.js';
export type { LogEntry } from './server/monitor.js';
export type { ApiOptions, ServeOptions } from './server/options.js';
export { type Server, serve } from './server/serve.js';
