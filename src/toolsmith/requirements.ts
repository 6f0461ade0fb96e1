/** What a tool needs of the place where it runs: host tools and packages. */
import type { Sandbox } from '../backends/sandbox.js';
import { normaliseName } from '../core/package-name.js';
import { toPythonName } from '../tools/syntax.js';
import type { PythonTool, Tool } from '../tools/tool.js';
import type { Facts } from './validator/facts.js';

/** Those that it declares, and those that it only imports. Throws if one is malformed. */
export async function packagesOf({ declaredPackages, importedPackages }: Facts): Promise<string[]> {
  const { formatRequirement, parseRequested } = await import(
    '../backends/packages/requirements.js'
  );
  const all = parseRequested([...importedPackages, ...declaredPackages]);
  return [...new Map(all.map((each) => [each.name, formatRequirement(each)])).values()].sort();
}

/** The host tools that a tool `uses`, and that are not among these. */
export function lackedAmong(hostTools: readonly Tool[], uses: string[]): string[] {
  return uses.filter((used) => !hostTools.some(({ name }) => toPythonName(name) === used));
}

/** Those that a sandbox neither has nor may install, by their names alone. */
function packagesLacked(
  { packages, dependencies, installs }: Sandbox,
  wanted: string[] = [],
): string[] {
  if (installs === true) return [];
  const nameOf = (text: string) => normaliseName(text.trim().replace(/[^\w.-].*/, ''));
  const within = [...packages, ...dependencies, ...(installs || [])].map(nameOf);
  return wanted.map(nameOf).filter((name) => !within.includes(name));
}

/** Why a tool could not run in this sandbox, beside these host tools, if so. */
export function whyUnusable(
  { uses, packages }: PythonTool,
  sandbox: Sandbox,
  hostTools: readonly Tool[],
): string | undefined {
  const tools = lackedAmong(hostTools, uses).join(' and ');
  if (tools) return `calls ${tools}, which is not among the \`tools\``;
  const lacked = packagesLacked(sandbox, packages).join(' and ');
  return lacked ? `needs ${lacked}, which is not among the sandbox's \`packages\`` : undefined;
}
