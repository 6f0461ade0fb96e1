import { Agent, openStore } from 'codewright';
import { createApi } from 'codewright/server';
import { scriptedModel } from 'codewright/testing';
import { stringify } from 'yaml';

/** The server's OpenAPI document, without its version and its prose, which are no promise. */
export async function routesReport() {
  const store = await openStore(':memory:');
  const agent = new Agent({ model: scriptedModel([]), store });
  const { app, token, close } = createApi({ agent });
  try {
    const headers = { authorization: `Bearer ${token}` };
    const response = await app.request('/v1/openapi.json', { headers });
    if (!response.ok) throw new Error(`The server refused its document: ${await response.text()}`);

    const { paths, components } = await response.json();
    return stringify({ paths, components }, withoutProse, { sortMapEntries: true, lineWidth: 0 });
  } finally {
    await close();
    await agent.close();
    await store.close();
  }
}

/**
 * A field that is named `description` holds a schema, and stays.
 * @param {string} key
 * @param {unknown} value
 */
function withoutProse(key, value) {
  const isProse = (key === 'summary' || key === 'description') && typeof value === 'string';
  return isProse ? undefined : value;
}
