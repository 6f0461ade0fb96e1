import type { ReactNode } from 'react';
import './style.css';

export const metadata = { title: 'Data assistant' };

export default function Layout({ children }: { children: ReactNode }) {
  return (
    <html lang="en">
      <body>
        <header>
          <h1>Data assistant</h1>
          <a href="/">New chat</a>
        </header>
        {children}
      </body>
    </html>
  );
}
