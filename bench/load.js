/** `npm run load [-- memory|replicas [TOTAL AT_ONCE]]`. With no name, both are run. */
const [name, ...sizes] = process.argv.slice(2);
const loads = { replicas: './load/replicas.js', memory: './load/memory.js' };
const chosen = Object.entries(loads).filter(([each]) => each === (name ?? each));
if (chosen.length === 0) throw new Error(`Name one of: ${Object.keys(loads).join(', ')}.`);
if (sizes.some((size) => !/^\d+$/.test(size))) throw new Error('TOTAL and AT_ONCE are numbers.');
for (const [, path] of chosen) await import(path);
