import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:net';
import { delimiter, dirname, join, resolve } from 'node:path';
import { transformSync } from 'esbuild';
import { expect, onTestFinished } from 'vitest';
import { z } from 'zod';
import { readConfig } from '../../src/config/read-config.js';
import { connectMcp } from '../../src/mcp.js';
import { BUILT_COMMAND, start } from '../support/processes.js';
import { isTemporalNamed, temporalAddress } from '../support/temporal.js';
import type { Page, Snippet } from './pages.js';
import { newProject } from './project.js';
import { NOT_RUN } from './scripts.js';

/** Snippets that run until they are stopped, and what they show once they are ready. */
const KEEPS_RUNNING = /^codewright (serve|worker)|\.nodeOptions/;
const READY = /^Console: |#token=|codewright-squares/m;

const START_SCRIPT: string = JSON.parse(readFileSync('package.json', 'utf8')).scripts.start;

const hostSettings = z.object({
  mcpServers: z.record(z.string(), z.object({ command: z.string(), args: z.array(z.string()) })),
});

/** Whether {@link NOT_RUN} lists this shell line. */
export const isNotRun = (line: string) => Object.keys(NOT_RUN).some((it) => line.startsWith(it));

/** `follow` does with a snippet what a reader would, and gives its stdout. `logged` gathers stderr. */
export async function newReader(page: Page, modelUrl: string, settings: Record<string, string>) {
  const cwd = newProject();
  const env = { ...environment(cwd, modelUrl), ...settings };
  const port = await freePort();
  const logged: string[] = [];
  for (const { fileName, code } of page.snippets) {
    if (fileName) writeFileSync(join(cwd, fileName), code);
  }

  async function run(code: string, program: string, args: string[]): Promise<string> {
    const started = start(args, { program, cwd, env });
    if (KEEPS_RUNNING.test(code)) return started.shows(READY).then(() => '');
    const { code: status, stdout, stderr } = await started.finished;
    expect(status, `${code}\n${stdout}${stderr}`).toBe(0);
    logged.push(stderr);
    return stdout;
  }

  function shell(code: string): Promise<string> {
    const script = code
      .split('\n')
      .filter((line) => !isNotRun(line))
      .join('\n')
      .replace(/^npm start --/gm, START_SCRIPT.replace('dist', JSON.stringify(resolve('dist'))))
      .replace(/^npx (?=codewright|esbuild|jiti)/gm, '')
      .replace(/\b7411\b/g, String(port));
    // With `exec`, it is the server that is killed when the test ends, and not just its shell.
    return run(code, 'bash', ['-ec', KEEPS_RUNNING.test(code) ? `exec ${script}` : script]);
  }

  async function follow({ kind, code, line, fileName }: Snippet): Promise<string> {
    const save = (extension: string, text = code) => {
      const path = join(cwd, `line-${line}.${extension}`);
      writeFileSync(path, text);
      return path;
    };

    switch (kind) {
      case 'sh':
        return shell(code);
      case 'ts':
      case 'js':
        if (fileName) return '';
        return run(code, process.execPath, [
          save('mjs', transformSync(code, { loader: kind }).code),
        ]);
      case 'python':
        return run(code, process.execPath, [BUILT_COMMAND, 'exec', save('py')]);
      case 'yaml':
        if (fileName === 'cases.yaml') return '';
        expect(await readConfig(save('yaml'))).not.toEqual({});
        return '';
      case 'json':
        return toolsOfServers(code.replaceAll('/path/to/project', cwd), cwd);
      default:
        throw new Error(`${page.path}:${line}: no test knows how to run a "${kind}" block.`);
    }
  }

  return { follow, logged };
}

/** Every default address is replaced, so that no snippet can reach a service that is not the test's. */
function environment(project: string, modelUrl: string): Record<string, string> {
  const folders = [join(project, 'node_modules', '.bin'), dirname(process.execPath)];
  return {
    PATH: [...folders, process.env.PATH].join(delimiter),
    CODEWRIGHT_MODEL: 'openai/stand-in',
    CODEWRIGHT_TOKEN: 'the-token-of-the-manual',
    OPENAI_BASE_URL: modelUrl,
    ANTHROPIC_BASE_URL: modelUrl,
    GOOGLE_BASE_URL: modelUrl,
    OPENROUTER_BASE_URL: modelUrl,
    OLLAMA_HOST: new URL(modelUrl).origin,
    HF_ENDPOINT: modelUrl,
    LLM_URL: modelUrl,
    LLM_KEY: 'sk-stand-in-key',
    DOCKER_HOST: `unix://${join(project, 'no-engine.sock')}`,
    TEMPORAL_ADDRESS: isTemporalNamed ? temporalAddress() : '127.0.0.1:0',
  };
}

async function toolsOfServers(settings: string, cwd: string): Promise<string> {
  const names: string[] = [];
  for (const server of Object.values(hostSettings.parse(JSON.parse(settings)).mcpServers)) {
    const connection = await connectMcp({ ...server, cwd });
    onTestFinished(() => connection.close());
    names.push(...connection.tools.map(({ name }) => name));
  }
  return names.join('\n');
}

async function freePort(): Promise<number> {
  const server = createServer().listen(0, '127.0.0.1');
  await once(server, 'listening');
  const { port } = z.object({ port: z.number() }).parse(server.address());
  await once(server.close(), 'close');
  return port;
}
