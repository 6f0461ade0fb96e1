/** The open toolsmiths that need approval, which an agent given only their registry cannot go round. */
import type { Catalogue } from './registry/catalogue.js';
import type { Workshop } from './workshop.js';

type Rules = Omit<Workshop, 'model' | 'sandbox' | 'hostTools'>;

const gatekeepers = new Set<Rules>();

/** Makes these the rules of `create_tool` for their folder. Gives a function that ends that. */
export function keepGate(rules: Rules): () => void {
  gatekeepers.add(rules);
  return () => gatekeepers.delete(rules);
}

/** The rules of the newest such toolsmith on this folder. */
export function gatekeeperOf({ folder }: Catalogue): Rules | undefined {
  return [...gatekeepers].findLast(({ catalogue }) => catalogue.folder.path === folder.path);
}
