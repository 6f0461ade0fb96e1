import { isGguf } from './model-source.js';

/** From the usual balance of size and quality, through larger files, to poorer ones. */
const QUANTISATIONS = ['q4_k_m', 'q4_k', 'q5_k', 'q4_0', 'iq4', 'q6_k', 'q8_0', 'f16', 'q3_k'];

const PART_NUMBER = /-(\d{5})(?=-of-\d{5}\.gguf$)/i;

/** The GGUF file to run out of a repository's files. Of a split model, it is the first part. */
export function chooseGguf(paths: readonly string[]): string | undefined {
  return paths
    .filter((path) => isGguf(path) && !isAccessory(path) && !isLaterPart(path))
    .sort((a, b) => rankOf(a) - rankOf(b) || a.length - b.length || a.localeCompare(b))[0];
}

/** Whether `path` is one of the further parts of the split model that starts with `first`. */
export function continues(first: string, path: string): boolean {
  return path !== first && path.replace(PART_NUMBER, '-00001') === first;
}

function rankOf(path: string): number {
  const rank = QUANTISATIONS.findIndex((name) => path.toLowerCase().includes(name));
  return rank === -1 ? QUANTISATIONS.length : rank;
}

/** Vision projectors and calibration data share the format, but are not language models. */
function isAccessory(path: string): boolean {
  return /mmproj|imatrix\.gguf$/i.test(path);
}

function isLaterPart(path: string): boolean {
  return Number(PART_NUMBER.exec(path)?.[1]) > 1;
}
