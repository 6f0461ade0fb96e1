/** What a kernel needs of the place where its code runs. */
import type { Readable, Writable } from 'node:stream';
import { CodewrightError } from '../core/errors.js';
import type { Job } from '../core/progress.js';
import type { Limits } from './limits.js';
import type { Imports } from './protocol.js';
import type { ScriptState } from './state/kernel-state.js';

/** A place to start Python runners. All else that a kernel does is the same on every backend. */
export interface Backend {
  /** What `sandbox.backend` and errors call it. */
  readonly name: string;
  /** What it offers and enforces. This is taken on trust: `require` and the prompt go by it. */
  readonly capabilities: readonly Capability[];
  /** Such as `3.12.4`. */
  readonly pythonVersion: string;
  /** Starts a runner: once for each kernel, and again whenever that one has died. */
  launch(request: LaunchRequest): Promise<Link>;
  /** Called when a sandbox that uses it closes, after that sandbox's kernels have ended. */
  close?(): Promise<void>;

  /** Packages that can be imported, besides the standard library. Default: none. */
  readonly packages?: readonly string[];
  /** Any more that those have brought with them, which no prompt names. */
  readonly dependencies?: readonly string[] | undefined;
  /** How it confines code, if it is `native`. */
  readonly jail?: JailName;
  /** Where its kernels find the mounts. Default: where the user asked. */
  readonly mounts?: readonly { source: string; target: string }[];
  /** The zone that its clock is in, for a sandbox with no `timeZone`. Default: UTC. */
  readonly timeZone?: string | undefined;
  /** What each new runner has still to do about those packages. Default: nothing. */
  readonly imports?: Imports;
  /** Whether each kernel has a loopback interface that nothing else has. Default: no. */
  readonly hasOwnLoopback?: boolean;
  /** For a sandbox with `installs`. Without it, that option is refused. */
  readonly installer?: Installer | undefined;
  /** Whether `kernel.reset()` may keep the link. Default: it launches another runner. */
  readonly resetsInPlace?: boolean;
  /** Whether its runners have our supervisor, and so a spare process to let go of. Default: no. */
  readonly hasSpares?: boolean;
  /** Whether a cell can take down what holds the files, so that the host should keep copies. */
  readonly filesAreFragile?: boolean;
  /** About how much memory a kernel takes before it holds anything. Default: 32. */
  readonly idleMb?: number;
}

/** Installs packages where a backend's kernels can read them. */
export interface Installer {
  /**
   * No package gets a version other than that in `constraints`. Those in `preferred` are used too,
   * unless the same requirements and constraints are in the cache already.
   */
  install(
    requirements: string[],
    options: Job & Record<'constraints' | 'preferred', Record<string, string>>,
  ): Promise<{ folder: string }>;
  /** Where a kernel finds that folder. With `source`, it must first be told to mount it. */
  placeOf(folder: string): { path: string; source?: string };
}

/** The ways in which `native` can confine code. */
export const JAIL_NAMES = ['namespaces', 'landlock'] as const;

/** One of {@link JAIL_NAMES}. */
export type JailName = (typeof JAIL_NAMES)[number];

/** What {@link Backend.launch} is given. */
export interface LaunchRequest {
  limits: Readonly<Limits>;
  /** Aborts when the kernel is closed. */
  signal: AbortSignal;
  /**
   * For a backend whose paths vary: twelve hex digits to name the kernel's folder with, unless that
   * name is taken. A saved kernel's variables may hold its old paths.
   */
  folderId?: string | undefined;
  /** What a backend may put in the kernel's folder. If it does not, the runner is sent the files. */
  baseline?: LaidBaseline | undefined;
}

/** A copy of the workspace that nothing changes. */
export interface LaidBaseline {
  /** Twelve hex digits, which name its folder. */
  readonly id: string;
  readonly path: string;
  /** Each comes before those in it. */
  readonly folders: ReadonlySet<string>;
  /** With the links. The modes are git's. */
  readonly files: ReadonlyMap<string, { mode: number; size: number }>;
}

/** The byte stream to a runner that was just started. */
export interface Link {
  input: Writable;
  output: Readable;
  /** Settles once `output` has ended. It never rejects, and stands for the streams' errors too. */
  ended: Promise<Ending>;
  /** Whether the link keeps Node from exiting. */
  hold(held: boolean): void;
  /** Ends the runner, and all that it started. */
  kill(): void;
}

/** Why a runner is gone. */
export interface Ending {
  reason: string;
  outOfMemory: boolean;
}

/**
 * A place to start runners for JavaScript and TypeScript. They speak the same protocol as Python's,
 * but have no folder and no supervisor: the kernel lends them its files, and keeps their state.
 */
export interface ScriptBackend {
  /** What errors call it. */
  readonly name: string;
  /** Differs between builds that could not use each other's images. */
  buildId(): string;
  /** The link ends at an `undo`. */
  launch(request: ScriptLaunchRequest): Link;
}

/** What {@link ScriptBackend.launch} is given. */
export interface ScriptLaunchRequest {
  limits: Readonly<Limits>;
  timeZone: string;
  /** The state to start from. */
  image: ScriptImage | undefined;
  /** Gets the state that a cell left, just before its result. */
  onImage(image: ScriptImage): void;
  /** Writes a file, or without `data` reads one. */
  transferFile(name: string, data: Uint8Array | undefined): Promise<Uint8Array | undefined>;
}

/** A script engine's state, and the names of the variables in it. */
export type ScriptImage = ScriptState['pointers'] & { memory: Uint8Array; names: string[] };

/** Whether cells of this language go to the {@link ScriptBackend}. */
export function isScript(language: string): boolean {
  return language === 'javascript' || language === 'typescript';
}

/** All that a sealed kernel may be offered, and all the limits that it may be held to. */
export const SEALED_CAPABILITIES = [
  'confinement',
  'restore',
  'shell',
  'threads',
  'subprocess',
  'time-limit',
  'memory-limit',
  'disk-limit',
  'cpu-limit',
  'process-limit',
] as const;

/** Those, and the ways in which a kernel may be less than sealed. */
export const CAPABILITIES = [
  ...SEALED_CAPABILITIES,
  'network',
  // The network and the variables are those of the user's container, whatever they hold.
  'own-network',
  'own-environment',
] as const;

/** Something that a backend offers, or a limit that it enforces. */
export type Capability = (typeof CAPABILITIES)[number];

/** Throws unless all that is required is offered. A backend calls this before any slow work. */
export function checkRequired(
  backend: string,
  offered: readonly Capability[],
  required: readonly Capability[],
): void {
  const missing = required.filter((capability) => !offered.includes(capability));
  if (missing.length === 0) return;
  const problem = `The ${backend} backend lacks ${missing.join(' and ')} here, which \`require\` asks for.`;
  throw new CodewrightError('backend-unavailable', `${problem} It has: ${offered.join(', ')}.`);
}
