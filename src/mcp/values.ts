/** Between the values of code and those of the protocol. */
import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/client';

/** Arguments as JSON, with bytes in base64. Throws where JSON would change a value. */
export function toArguments(input: Record<string, unknown>): Record<string, unknown> {
  const json = JSON.stringify(input, (key, value: unknown) => {
    if (value instanceof Uint8Array) return Buffer.from(value).toString('base64');
    if (typeof value === 'bigint' || (typeof value === 'number' && !Number.isFinite(value))) {
      throw new Error(`${key}: MCP cannot carry the number ${value}. Pass it as text.`);
    }
    return value;
  });
  return JSON.parse(json);
}

/** What code gets for a result. Throws if that is an error. */
export function fromResult({ content, structuredContent, isError }: CallToolResult): unknown {
  const texts = content.flatMap((block) => (block.type === 'text' ? block.text : []));
  if (isError) {
    const details = structuredContent === undefined ? '' : JSON.stringify(structuredContent);
    throw new Error(texts.join('\n') || details || 'the tool failed, and did not say why');
  }
  if (structuredContent !== undefined) return structuredContent;
  if (content.length === 0) return null;
  return texts.length === content.length ? texts.join('\n') : content.map(fromBlock);
}

function fromBlock(block: ContentBlock): unknown {
  const { type } = block;
  switch (type) {
    case 'text':
      return block.text;
    case 'image':
    case 'audio':
      return { type, mimeType: block.mimeType, data: Buffer.from(block.data, 'base64') };
    case 'resource_link': {
      const { uri, name, description, mimeType } = block;
      return { type, uri, name, description, mimeType };
    }
    case 'resource': {
      const { resource } = block;
      const body =
        'text' in resource
          ? { text: resource.text }
          : { data: Buffer.from(resource.blob, 'base64') };
      return { type, uri: resource.uri, mimeType: resource.mimeType, ...body };
    }
  }
}
