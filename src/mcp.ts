export { connectMcp, type McpConnection, type McpConnectOptions } from './mcp/connect.js';
export type { McpServerOptions } from './mcp/options.js';
