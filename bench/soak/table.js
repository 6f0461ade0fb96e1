/** @param {unknown[]} cells */
export function printRow(...cells) {
  console.log(`| ${cells.join(' | ')} |`);
}

/** Begins a Markdown table. @param {string[]} names */
export function printHead(...names) {
  console.log();
  printRow(...names);
  printRow(...names.map(() => '---'));
}
