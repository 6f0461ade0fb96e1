/** Whether cells of this language run in QuickJS. */
export function isScript(language: string): boolean {
  return language === 'javascript' || language === 'typescript';
}
