import { useEffect, useRef } from 'preact/hooks';

const NEAR_PX = 120;

/**
 * Keeps the end of the page in view as it grows, for a run that was seen live, unless the reader
 * scrolls up.
 */
export function useFollowing(isLive: boolean): void {
  const wasLive = useRef(false);
  wasLive.current ||= isLive;

  useEffect(() => {
    const page = document.documentElement;
    let height = page.scrollHeight;
    const observer = new ResizeObserver(() => {
      const wasAtEnd = scrollY + innerHeight >= height - NEAR_PX;
      height = page.scrollHeight;
      if (wasLive.current && wasAtEnd) scrollTo({ top: height });
    });
    observer.observe(document.body);
    return () => observer.disconnect();
  }, []);
}
