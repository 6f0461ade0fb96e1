mcpServers:
  inner: { command: codewright, args: [mcp] }
