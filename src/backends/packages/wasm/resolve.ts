/** Choosing one version of each package. pip and uv can't do this without a Python on the machine. */
import { formatRequirement, type Requirement, satisfies } from '../requirements.js';

/** A requirement of one package on another. */
export interface Dependency extends Requirement {
  /** Pyodide ships the two together, so its own build will do whatever the specifiers say. */
  acceptsPyodideBuild?: boolean;
}

/** One version of a package. */
export interface Candidate {
  name: string;
  version: string;
  isPyodideBuild?: boolean;
  /** Fetches it if need be. `undefined` means that it has turned out to be of no use. */
  dependencies(extras: readonly string[]): Promise<Dependency[] | undefined>;
}

/** A dependency, with the chain of choices that led to it. The user's own have an empty one. */
export interface Need extends Dependency {
  via: readonly Candidate[];
}

/** A version of each package, or the needs on one package that were first found to be unmet. */
type Resolution<Choice> = { chosen: Choice[] } | { unmet: Need[] };

/** Why a branch of the search failed, and so which other choices could help. */
interface DeadEnd {
  unmet: Need[];
  /** The packages whose dependencies played a part. */
  culprits: Set<string>;
  /** The needs that a version chosen earlier did not meet. */
  clashes: Need[];
}

// Each costs a download, and a package with no usable wheel is seldom helped by age.
const MAX_SETBACKS = 50;

/**
 * Chooses versions depth first. After a dead end it goes straight back to a choice that played a
 * part in it. `candidatesFor` gets all the known needs on one package, and yields the best first.
 */
export async function resolve<Choice extends Candidate>(
  requirements: readonly Requirement[],
  candidatesFor: (name: string, needs: readonly Need[]) => AsyncIterable<Choice>,
): Promise<Resolution<Choice>> {
  type Chosen = ReadonlyMap<string, Choice>;
  let setbacks = 0;

  async function search(needs: Need[], at: number, chosen: Chosen): Promise<Choice[] | DeadEnd> {
    const need = needs[at];
    if (!need) return [...chosen.values()];

    const rivals = needs.filter(({ name }) => name === need.name);
    const goOnWith = async (choice: Choice) => {
      const dependencies = await choice.dependencies(need.extras);
      if (!dependencies) return undefined;
      const added = newNeeds(needs, dependencies, [...need.via, choice]);
      return search([...needs, ...added], at + 1, new Map(chosen).set(need.name, choice));
    };

    const earlier = chosen.get(need.name);
    if (earlier) {
      const outcome = meets(earlier, need) ? await goOnWith(earlier) : undefined;
      return outcome ?? { unmet: rivals, culprits: culpritsOf([need]), clashes: [need] };
    }

    const failures: DeadEnd[] = [];
    for await (const choice of candidatesFor(need.name, rivals)) {
      if (!rivals.every((rival) => meets(choice, rival))) continue;
      if (failures.some((failure) => wouldRecur(failure, choice))) continue;

      const outcome = await goOnWith(choice);
      if (!outcome) continue;
      if (Array.isArray(outcome) || !involves(outcome, need.name)) return outcome;
      failures.push(outcome);
      if (++setbacks >= MAX_SETBACKS) break;
    }

    return {
      unmet: failures[0]?.unmet ?? rivals,
      culprits: new Set([...culpritsOf(rivals), ...failures.flatMap((end) => [...end.culprits])]),
      clashes: failures.flatMap(({ clashes }) => clashes),
    };
  }

  const roots = requirements.map((requirement) => ({ ...requirement, via: [] }));
  const outcome = await search(roots, 0, new Map());
  return Array.isArray(outcome) ? { chosen: outcome } : { unmet: outcome.unmet };
}

/** Whether a candidate is one of the versions that a dependency allows. */
export function meets(candidate: Candidate, dependency: Dependency): boolean {
  if (candidate.isPyodideBuild && dependency.acceptsPyodideBuild) return true;
  return satisfies(candidate.version, dependency.specifiers);
}

/** Leaves out what the same package has asked for already, so that a cycle ends. */
function newNeeds(known: Need[], dependencies: Dependency[], via: Candidate[]): Need[] {
  const asked = known.filter((need) => need.via.at(-1) === via.at(-1)).map(formatRequirement);
  return dependencies
    .filter((dependency) => !asked.includes(formatRequirement(dependency)))
    .map((dependency) => ({ ...dependency, via }));
}

function culpritsOf(needs: Need[]): Set<string> {
  return new Set(needs.flatMap(({ via }) => via.map(({ name }) => name)));
}

function involves({ culprits, clashes }: DeadEnd, name: string): boolean {
  return culprits.has(name) || clashes.some((clash) => clash.name === name);
}

/** Tells without a download that another version of a package would fail in the same way. */
function wouldRecur({ culprits, clashes }: DeadEnd, other: Candidate): boolean {
  if (culprits.has(other.name)) return false;
  return !clashes.some((clash) => clash.name === other.name && meets(other, clash));
}
