/** The statements that cells are made of. Each gives its Python, and does the same to the model. */

/**
 * What a kernel should hold. A stop undoes `variables`, and leaves `files`.
 * @typedef {{ variables: ReturnType<typeof freshVariables>, files: Map<string, string> }} Model
 *
 * What a cell should be seen to do.
 * @typedef {{ stdout: string, stderr: string, written: Set<string>, calls: unknown[] }} Effects
 *
 * @typedef {Model & { dice: import('./dice.js').Dice, effects: Effects, site?: string }} Scene
 * @typedef {(scene: Scene) => string} Step
 */

const MODULUS = 2n ** 127n - 1n;

/** JSON's strings are Python's too. */
export const quote = JSON.stringify;

/** The variables as set_up.py leaves them. */
export function freshVariables() {
  return {
    total: 1n,
    /** @type {string[]} */
    items: [],
    /** @type {Record<string, number[]>} */
    table: {},
    squaresTaken: 0,
    balance: 0,
    /** @type {Set<string>} */
    extras: new Set(),
  };
}

/** @param {Scene} scene @param {string} name @param {string} text */
export function append({ files, effects }, name, text) {
  files.set(name, (files.get(name) ?? '') + text);
  effects.written.add(name);
}

/** These touch only variables, so a stop may come at any point in them. @type {Step[]} */
export const QUIET_STEPS = [
  ({ dice, variables }) => {
    const factor = 2 + dice.below(2 ** 30);
    variables.total = (variables.total * BigInt(factor) + 1n) % MODULUS;
    return `total = (total * ${factor} + 1) % ${MODULUS}`;
  },
  ({ dice, variables }) => {
    const text = dice.text();
    variables.items = [...variables.items, text].slice(-8);
    return `items.append(${quote(text)})\ndel items[:-8]`;
  },
  ({ dice, variables: { table } }) => {
    const [key, number] = [dice.pick(['a', 'b', '$cw']), dice.below(1000)];
    table[key] = [...(table[key] ?? []).slice(-3), number];
    return `table[${quote(key)}] = [*table.get(${quote(key)}, [])[-3:], ${number}]`;
  },
  ({ variables }) => {
    variables.balance += (variables.squaresTaken++) ** 2;
    return 'account.add(next(squares))';
  },
  ({ dice, variables: { extras } }) => {
    const name = `extra_${dice.below(4)}`;
    if (extras.delete(name)) return `globals().pop("${name}", None)`;
    extras.add(name);
    return `${name} = bytearray(${dice.below(2_000_000)})`;
  },
];

/** @type {Step[]} */
const OUTPUT_STEPS = [
  ({ variables: { total, balance, items }, effects }) => {
    effects.stdout += `${[total, balance, ...items].join(' ')}\n`;
    return 'print(total, account.balance, *items)';
  },
  ({ dice, effects }) => {
    const [text, times] = [dice.text(), dice.below(4000)];
    effects.stdout += `${text.repeat(times)}\n`;
    return `print(${quote(text)} * ${times})`;
  },
  ({ dice, effects }) => {
    const text = dice.text();
    effects.stderr += text;
    return `os.write(2, ${quote(text)}.encode())`;
  },
];

/** @type {Step[]} */
const TOOL_STEPS = [
  ({ variables, effects }) => {
    effects.calls.push({ value: [String(variables.total), new Uint8Array([0, 255]), 2n ** 70n] });
    return 'sent = [str(total), b"\\0\\xff", 2 ** 70]\nassert echo(sent) == sent';
  },
  ({ dice, variables, effects }) => {
    const count = 1 + dice.below(8);
    for (let value = 0; value < count; value += 1) {
      effects.calls.push({ value });
      variables.balance += value;
    }
    return `account.add(sum(await asyncio.gather(*map(echo.aio, range(${count})))))`;
  },
  ({ dice, effects }) => {
    const reason = dice.text();
    effects.calls.push({ reason });
    effects.stdout += `${reason}\n`;
    return `try:\n    refuse(${quote(reason)})\nexcept ToolError as error:\n    print(error)`;
  },
];

/** @type {Step[]} */
const FILE_STEPS = [
  (scene) => {
    const [name, text] = [`note-${scene.dice.below(3)}.txt`, scene.dice.text()];
    append(scene, name, text);
    return `with open("${name}", "ab") as file:\n    file.write(${quote(text)}.encode())`;
  },
  (scene) => {
    const text = scene.dice.text();
    append(scene, 'journal.txt', text);
    return `print(${quote(text)}, end="", file=journal, flush=True)`;
  },
  ({ dice, files, effects }) => {
    const name = `note-${dice.below(3)}.txt`;
    effects.written.delete(name);
    return files.delete(name) ? `os.remove("${name}")` : 'pass';
  },
  ({ dice, files, effects }) => {
    const name = dice.pick([...files.keys()]);
    effects.stdout += `${files.get(name)}\n`;
    return `with open("${name}", "rb") as file:\n    print(file.read().decode())`;
  },
];

/** For a kernel that may reach the soak's own server. @type {Step[]} */
export const NETWORK_STEPS = [
  ({ dice, site }) => {
    // The longer replies are past what a call records, and so are streamed.
    const [text, times] = [quote(dice.text()), dice.pick([1, 1000, 100_000])];
    const fetch = dice.pick(['fetch', 'fetch_as_program']);
    return `assert ${fetch}("${site}/whole/${times}", ${text}) == ${text} * ${times}`;
  },
  ({ dice, site }) =>
    `assert fetch("${site}/cut/${dice.pick([1, 100_000])}", ${quote(dice.text())}) == "failed"`,
  ({ site }) => `urlopen("${site}/whole/300000", b"never read").close()`,
];

export const STEPS = [...QUIET_STEPS, ...OUTPUT_STEPS, ...TOOL_STEPS, ...FILE_STEPS];
