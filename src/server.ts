export { type Api, createApi } from './server/api.js';
export type { ApiOptions, ServeOptions } from './server/options.js';
export { type Server, serve } from './server/serve.js';
