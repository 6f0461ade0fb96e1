const TONES: Record<string, string[]> = {
  good: ['answered', 'completed', 'ok', 'approved', 'passed', 'active'],
  busy: ['running', 'working'],
  wait: ['paused', 'waiting', 'edited', 'step-limit', 'budget'],
  bad: ['failed', 'error', 'timeout', 'out-of-memory', 'crashed', 'denied'],
};

/** The class that colours a status. */
export function toneOf(status: string): string {
  return Object.keys(TONES).find((tone) => TONES[tone]?.includes(status)) ?? 'plain';
}

/** A status, in a word and a colour. */
export function Badge({ status }: { status: string }) {
  return <span class={`badge ${toneOf(status)}`}>{status.replaceAll('-', ' ')}</span>;
}
