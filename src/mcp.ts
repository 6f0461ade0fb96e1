export { connectMcp, type McpConnection } from './mcp/connect.js';
export type { McpServerOptions } from './mcp/options.js';
