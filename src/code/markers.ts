const REASONING_TAG = '(?:think|thinking|thoughts?|reasoning|seed:think)';

/** A tag that begins a model's reasoning. */
export const REASONING_OPENER = new RegExp(`<${REASONING_TAG}>`, 'i');

/** A tag that ends it. One that is quoted in the middle of a line is being talked about. */
export const REASONING_CLOSER = new RegExp(
  `^</${REASONING_TAG}>|</${REASONING_TAG}>(?!["']|\`(?!\`\`))`,
  'im',
);

/** Reasoning at the start of a reply, in a tag that an answer could also use further on. */
export const LEADING_THOUGHT = /^\s*<(thoughts?|seed:think)>.*?(?:<\/\1>|$)/is;

const MAX_LABEL_CHARS = 80;
const MAX_SENTENCE_CHARS = 300;
const ANNOUNCEMENT =
  /^(?:(?:now|next|first|then|so|ok(?:ay)?),? )*(?:let me (?!know)|let's |i(?:'ll| will| need to|'m going to) (?!wait))/i;
const ASKING_LEAVE =
  /\b(?:shall I|(?:should|may|can) I (?:go ahead|proceed|run)|(?:you want|you like|you'd like) me to|please confirm|(?:if|once|when) you (?:confirm|approve)|just say the word)\b/i;
const LEAKED_CALL =
  /^(?:```\w*\s*)?(?:<tool_call>|<function[= ]|run_code\(|\[TOOL_CALLS\]|\[?\s*\{\s*["']name["']:\s*["']\w+["'],\s*["'](?:arguments|parameters)["'])/;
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
  const plain = prose
    .slice(-MAX_SENTENCE_CHARS)
    .replace(EMPHASIS_AND_HEADING, '')
    .replaceAll('’', "'");
  const sentences = plain.split(/(?<=[.!?])\s+|\n/).map((sentence) => sentence.trim());
  // A short reply with no figure in it has found nothing, wherever it says so.
  const isBare = prose.length < MAX_SENTENCE_CHARS && !/\d/.test(prose);
  const announces = (sentence: string) => ANNOUNCEMENT.test(sentence);
  return /(?::|…|\.\.\.)$/.test(plain) || sentences.slice(isBare ? 0 : -1).some(announces);
}

/** Whether prose asks the user's permission to act. */
export function asksForLeave(prose: string): boolean {
  return ASKING_LEAVE.test(prose);
}

/** Whether a reply begins with a function call that its server took for text. */
export function isLeakedCall(reply: string): boolean {
  return LEAKED_CALL.test(reply);
}

function labelOf(line: string): string {
  return line
    .trimStart()
    .slice(0, MAX_LABEL_CHARS)
    .replace(EMPHASIS_AND_HEADING, '')
    .trim()
    .toLowerCase();
}
