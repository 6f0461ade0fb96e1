export { type Api, createApi } from './server/api.js';
export type { ApiOptions } from './server/options.js';
export { type ServeOptions, type Server, serve } from './server/serve.js';
