/** A tag that begins a model's reasoning. */
export const REASONING_OPENER = /<think(?:ing)?>/i;

/** A tag that ends it. One that is quoted in the middle of a line is being talked about. */
export const REASONING_CLOSER = /^<\/think(?:ing)?>|<\/think(?:ing)?>(?!["']|`(?!``))/im;

const EMPHASIS_AND_HEADING = /[*_#]/g;
const OBSERVATION = /^(?:<observation>|observations?(?: \d+)? ?[:：]|observation$)/;
const OUTPUT = /^(?:(?:code|execution) )?(?:output|result|stdout):?$/;
const FORECAST = [
  /^(?:the )?(?:expected |example |sample )?(?:output|result)(?: is| \w+ be)?:$/,
  /^(?:(?:this|that|it|which) )?(?:will |should |would )?(?:print|output|show|give|return)s?:$/,
];

/** Whether a line begins an observation, which is the host's to write and never the model's. */
export function beginsObservation(line: string): boolean {
  return OBSERVATION.test(labelOf(line));
}

/** Whether a line says that what follows is output: that the code `gave`, or is `expected` to. */
export function announcedOutput(line: string): 'gave' | 'expected' | undefined {
  const label = labelOf(line);
  if (OUTPUT.test(label) || /^observation:?$/.test(label)) return 'gave';
  return FORECAST.some((pattern) => pattern.test(label)) ? 'expected' : undefined;
}

function labelOf(line: string): string {
  return line.trimStart().slice(0, 80).replace(EMPHASIS_AND_HEADING, '').trim().toLowerCase();
}
