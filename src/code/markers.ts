const REASONING_TAG = '(?:think|thinking|thoughts?|reasoning|seed:think)';

/** A tag that begins a model's reasoning. */
export const REASONING_OPENER = new RegExp(`<${REASONING_TAG}>`, 'i');

/** A tag that ends it. One that is quoted in the middle of a line is being talked about. */
export const REASONING_CLOSER = new RegExp(
  `^</${REASONING_TAG}>|</${REASONING_TAG}>(?!["']|\`(?!\`\`))`,
  'im',
);

const MAX_LABEL_CHARS = 80;
const MAX_SENTENCE_CHARS = 300;
const ANNOUNCEMENT =
  /^(?:(?:now|next|first|then|so|ok(?:ay)?),? )*(?:let me (?!know)|let's |i(?:'ll| will| need to|'m going to) (?!wait))|(?::|…|\.\.\.)$/i;
const EMPHASIS_AND_HEADING = /[*_#]/g;
const OBSERVATION = /^(?:<observation>|observations?(?: \d+)? ?[:：]|observation$)/;
const OUTPUT = /^(?:(?:code|execution) )?(?:output|result|stdout):?$/;
const FORECAST = [
  /^(?:the )?(?:expected |example |sample )?(?:output|result)(?: is| \w+ be)?:$/,
  /^(?:(?:this|that|it|which) )?(?:will |should |would )?(?:print|output|show|give|return)s?:$/,
];
const FORECAST_ENDING = [
  /(?:\bwill|\bwould|\bshould|'ll) (?:\w+ )?(?:output|print|show|give|return|display|produce|see|get)\b[^.]*:$/,
  /\b(?:output|result|answer)(?: of [^.,]*?)? (?:is|\w+ be|\w+ look like)(?: this| as follows)?:$/,
  /\b(?:outputs|prints|shows|gives|returns|displays|produces|we get)\b[^.]*:$/,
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

/** Whether a line's last words foretell output, as in "When you run this, it will print:". */
export function endsInForecast(line: string): boolean {
  const ending = labelOf(line.trimEnd().slice(-MAX_LABEL_CHARS));
  return FORECAST_ENDING.some((pattern) => pattern.test(ending));
}

/** Whether prose ends by saying what is to be done next, as in "Let me load the data…". */
export function announcesWork(prose: string): boolean {
  const sentence =
    prose
      .slice(-MAX_SENTENCE_CHARS)
      .split(/(?<=[.!?])\s+|\n/)
      .at(-1) ?? '';
  return ANNOUNCEMENT.test(sentence.replace(EMPHASIS_AND_HEADING, '').replaceAll('’', "'").trim());
}

function labelOf(line: string): string {
  return line
    .trimStart()
    .slice(0, MAX_LABEL_CHARS)
    .replace(EMPHASIS_AND_HEADING, '')
    .trim()
    .toLowerCase();
}
