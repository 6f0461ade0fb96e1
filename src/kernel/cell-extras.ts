// FORWARD: pass RunCellOptions (kernel.ts) to `run` as they are. `mediate` is now `handleCall`.
import type { RunCellOptions } from './kernel.js';

export type CellExtras = Pick<RunCellOptions, 'onIdle' | 'readings' | 'define' | 'onUse'> & {
  mediate?: RunCellOptions['handleCall'];
};

export function withExtras({ mediate, ...rest }: CellExtras): object {
  return { ...rest, handleCall: mediate };
}

export function extrasOf(options: object): CellExtras {
  return { mediate: Reflect.get(options, 'handleCall') };
}
