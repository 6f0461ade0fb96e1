/** Turns work that pushes events into a stream. Leaving the stream early aborts the work. */
export async function* streamOf<Event>(
  work: (emit: (event: Event) => void, left: AbortSignal) => Promise<void>,
): AsyncGenerator<Event, void, undefined> {
  const left = new AbortController();
  let queue: Event[] = [];
  let wake = () => {};
  let isOver = false;

  const working = work((event) => {
    queue.push(event);
    wake();
  }, left.signal);
  const over = working
    .catch(() => {})
    .then(() => {
      isOver = true;
      wake();
    });

  try {
    while (!isOver || queue.length > 0) {
      if (queue.length === 0) {
        await new Promise<void>((resolve) => {
          wake = resolve;
        });
      }
      const batch = queue;
      queue = [];
      yield* batch;
    }
    await working;
  } finally {
    left.abort();
    await over;
  }
}
