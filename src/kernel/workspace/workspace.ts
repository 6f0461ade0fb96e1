import { realpathSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CodewrightError, messageOf, systemCodeOf } from '../../core/errors.js';
import type { ProgressListener } from '../../core/progress.js';
import { Baseline, makeFolder, type Survey } from './baseline.js';
import { WorkspaceCopy } from './copy.js';
import { globalRulesFor } from './git.js';
import { listFolder } from './listing.js';
import type { WorkspaceSettings } from './options.js';
import { readRepository } from './repository.js';
import { Rules } from './rules.js';
import { makeScratch, type Scratch } from './scratch.js';
import { Watch } from './watch.js';

/** A folder of the user's, and the baselines that a sandbox's kernels get of it. */
export class Workspace {
  /** The folder's real path. */
  readonly path: string;
  /** Holds each baseline under its id, and a `probe` for a jail to try an overlay on. */
  readonly baselines: string;
  readonly #settings: WorkspaceSettings;
  readonly #scratch: Scratch;
  readonly #onProgress: ProgressListener;
  readonly #noticesGiven = new Set<string>();
  #latest: Baseline | undefined;
  #watch: Watch | undefined;
  #turn: Promise<unknown> = Promise.resolve();

  private constructor(settings: WorkspaceSettings, scratch: Scratch, onProgress: ProgressListener) {
    this.path = settings.path;
    this.baselines = join(scratch.path, 'baselines');
    this.#settings = settings;
    this.#scratch = scratch;
    this.#onProgress = onProgress;
  }

  /** Takes the first baseline, so that a folder which cannot be used is refused at once. */
  static async open(given: WorkspaceSettings, onProgress: ProgressListener): Promise<Workspace> {
    const settings = { ...given, path: realFolder(given.path) };
    const scratch = await makeScratch().catch((cause: unknown) => {
      throw cannotCopy(settings.path, cause);
    });
    const workspace = new Workspace(settings, scratch, onProgress);
    try {
      for (const folder of ['', 'probe', 'probe/folder'])
        makeFolder(join(workspace.baselines, folder));
      writeFileSync(join(workspace.baselines, 'probe/folder/file'), '');
      await (await workspace.current()).release();
      return workspace;
    } catch (error) {
      await workspace.close();
      throw error;
    }
  }

  /** As of the latest baseline. */
  get sizeMb(): number {
    return this.#latest?.sizeMb ?? 0;
  }

  /** For a new kernel. */
  copy(diskMb: number): WorkspaceCopy {
    return new WorkspaceCopy(this, diskMb);
  }

  /** The folder as it is now. The caller must release it. */
  current(): Promise<Baseline> {
    const taking = this.#turn.then(async () => {
      const isKnown = this.#latest && (await this.#watch?.isUnchanged());
      return (isKnown && this.#latest ? this.#latest : await this.#take()).hold();
    });
    this.#turn = taking.catch(() => this.#watch?.close());
    return taking.catch((cause: unknown) => {
      throw cannotCopy(this.path, cause);
    });
  }

  async close(): Promise<void> {
    await this.#turn;
    this.#watch?.close();
    await this.#scratch.remove();
  }

  async #take(): Promise<Baseline> {
    const survey = await this.#survey();
    const last = this.#latest;
    if (last?.matches(survey)) return last;

    const baseline = new Baseline(this.baselines, survey);
    await baseline.write(survey, last).catch(async (error: unknown) => {
      await baseline.release();
      throw error;
    });
    this.#latest = baseline;
    void last?.release();

    if (baseline.gitFailure) this.#noteNoGit(baseline.gitFailure);
    const [first, ...others] = new Set(survey.unreadable);
    const more = others.length > 0 ? ` and ${others.length} more` : '';
    if (first)
      this.#notice(
        `The workspace leaves out what cannot be read: ${JSON.stringify(first)}${more}.`,
      );
    return baseline;
  }

  async #survey(): Promise<Survey> {
    const root = this.path;
    this.#watch?.close();
    const watch = new Watch();
    this.#watch = watch;

    const rules = new Rules(this.#settings, await globalRulesFor(root));
    const repository =
      rules.prefix === undefined
        ? undefined
        : await readRepository(root, rules.prefix).catch((error) =>
            this.#noteNoGit(messageOf(error)),
          );
    rules.track(repository?.tracked ?? []);
    watch.addFiles([root, ...(repository?.sources ?? [])]);

    const onFolder = (path: string) => watch.addFolder(path);
    const listing = await listFolder(root, { rules, onFolder });
    watch.addFiles(rules.sources);
    return { ...listing, root, rules, repository };
  }

  #noteNoGit(reason: string): undefined {
    this.#notice(`The workspace has its files but no .git, as ${reason}.`);
  }

  #notice(message: string): void {
    if (!this.#noticesGiven.has(message)) this.#onProgress({ type: 'notice', message });
    this.#noticesGiven.add(message);
  }
}

function realFolder(path: string): string {
  const refuse = (problem: string) =>
    new CodewrightError(
      'mount-failed',
      `${JSON.stringify(path)} cannot be the workspace: ${problem}.`,
    );
  let real: string;
  try {
    real = realpathSync(path);
  } catch (error) {
    throw refuse(systemCodeOf(error) === 'ENOENT' ? 'there is no such folder' : messageOf(error));
  }
  if (!statSync(real).isDirectory()) throw refuse('it is a file. Name the folder that it is in');
  return real;
}

function cannotCopy(path: string, cause: unknown): CodewrightError {
  if (cause instanceof CodewrightError) return cause;
  const advice = 'It must be readable, and TMPDIR must have room for it.';
  const message = `The workspace ${path} could not be copied: ${messageOf(cause)}. ${advice}`;
  return new CodewrightError('mount-failed', message, { cause });
}
