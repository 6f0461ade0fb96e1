import { access, constants, mkdir } from 'node:fs/promises';
import { createSandbox } from '../backends/sandbox.js';
import { entryModelOf } from '../config/choose-model.js';
import type { Config } from '../config/config.js';
import { messageOf } from '../core/errors.js';
import { cacheFolder } from '../core/paths.js';
import { type Capability, SEALED_CAPABILITIES } from '../kernel/backend.js';
import { embeddedModelStatus } from '../models/embedded/embedded-model.js';
import { RUNTIME_PACKAGE } from '../models/embedded/model-source.js';
import { openModel } from '../models/open-model.js';
import { Exit } from './exit.js';
import type { SandboxFlags } from './flags.js';
import type { Session } from './session.js';
import { loadConfig, sandboxUnder } from './settings.js';
import { print, printJson } from './terminal/print-result.js';

interface Finding {
  /** A `warning` costs speed or choice. A `problem` stops `codewright run` from working. */
  level: 'ok' | 'warning' | 'problem';
  detail: string;
}

const ok = (detail: string): Finding => ({ level: 'ok', detail });
const warning = (detail: string): Finding => ({ level: 'warning', detail });
const problem = (detail: string): Finding => ({ level: 'problem', detail });

const MARKS = { ok: '✓', warning: '!', problem: '✗' };
const NODE_FLOOR = '20.19';

const CHECKS: Record<string, (config: Config, flags: SandboxFlags) => Promise<Finding>> = {
  async node() {
    const isOld = process.versions.node.localeCompare(NODE_FLOOR, 'en', { numeric: true }) < 0;
    if (isOld) return problem(`${process.version} is too old. Install ${NODE_FLOOR} or newer.`);
    return ok(`${process.version} on ${process.platform}`);
  },

  async cache() {
    const folder = cacheFolder();
    try {
      await mkdir(folder, { recursive: true });
      await access(folder, constants.W_OK);
      return ok(folder);
    } catch {
      const advice = 'Set CODEWRIGHT_CACHE to a folder that can, and kernels will start sooner.';
      return warning(`${folder} cannot be written to. ${advice}`);
    }
  },

  async sandbox(config, flags) {
    // A policy is for the agent, and may refuse the language of the test cell.
    const options = { ...sandboxUnder(config, flags), policy: undefined };
    // If `auto` takes wasm, the last of these says why, and how to mend that.
    let notice = '';
    const sandbox = await createSandbox({
      ...options,
      onProgress(progress) {
        if (progress.type === 'notice') notice = progress.message;
      },
    });
    try {
      const started = performance.now();
      const { value, error } = await (await sandbox.open()).run('6 * 7');
      if (value !== '42') throw new Error(`A test cell failed: ${error?.message ?? value}`);
      const tookMs = Math.round(performance.now() - started);

      const summary = `${sandbox.backend}${sandbox.jail ? ` (${sandbox.jail})` : ''}, Python ${sandbox.pythonVersion}, first result in ${tookMs} ms`;
      const detail = [summary, ...describeCapabilities(sandbox.capabilities)];
      const fellBack = sandbox.backend === 'wasm' && options.backend !== 'wasm';
      if (!fellBack) return ok(detail.join('\n'));
      return warning([...detail, notice].join('\n'));
    } finally {
      await sandbox.close();
    }
  },

  async model(config) {
    const model = openModel(entryModelOf(config, {}), { onProgress() {} });
    await model.close();
    if (!model.small) return ok(`${model.name} (not called by this check)`);

    const { runtimeInstalled, cached } = await embeddedModelStatus();
    if (!runtimeInstalled) {
      const advice = `Set CODEWRIGHT_MODEL or OPENAI_API_KEY, or run \`npm install ${RUNTIME_PACKAGE}\`.`;
      return problem(`the embedded model has no runtime. ${advice}`);
    }
    if (model.name !== 'local') return ok(`${model.name} (not loaded by this check)`);
    return ok(`embedded, ${cached || 'downloaded on first use'}`);
  },
};

/** `codewright doctor`. It calls no model, and downloads nothing but a missing image. */
export async function doctor(_: Session, flags: SandboxFlags): Promise<number> {
  const { json } = flags;
  const config = await loadConfig(flags);
  const findings: Record<string, Finding> = {};
  for (const [name, check] of Object.entries(CHECKS)) {
    const finding = await check(config, flags).catch((error) => problem(messageOf(error)));
    findings[name] = finding;
    if (json) continue;
    const detail = finding.detail.replaceAll('\n', `\n${' '.repeat(11)}`);
    print(`${MARKS[finding.level]} ${name.padEnd(8)} ${detail}`);
  }

  if (json) printJson(findings);
  return Object.values(findings).some(({ level }) => level === 'problem') ? Exit.failed : Exit.done;
}

function describeCapabilities(offered: readonly Capability[]): string[] {
  const isLimit = (each: Capability) => each.endsWith('-limit');
  const lists = {
    offers: offered.filter((each) => !isLimit(each)),
    enforces: offered.filter(isLimit),
    lacks: SEALED_CAPABILITIES.filter((each) => !offered.includes(each)),
  };
  return Object.entries(lists).flatMap(([name, list]) =>
    list.length > 0 ? [`${name}: ${list.join(', ')}`] : [],
  );
}
