import { useEffect, useRef } from 'preact/hooks';
import { truncate } from '../../core/text.js';

/** A page's title. It takes the focus, unless the page has, so that a keyboard starts from here. */
export function Heading({ children: title }: { children: string }) {
  const element = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    document.title = `${truncate(title, 60)} · Codewright`;
    if (!document.activeElement?.closest('main')) element.current?.focus({ preventScroll: true });
  }, [title]);
  return (
    <h1 ref={element} tabIndex={-1}>
      {title}
    </h1>
  );
}
