'use client';

import { use, useEffect, useState } from 'react';
import { Chat } from './chat';
import type { Message } from './part';

export default function Page({ params }: { params: Promise<{ id: string }> }) {
  const { id } = use(params);
  const [history, setHistory] = useState<Message[]>();
  const [problem, setProblem] = useState<string>();

  useEffect(() => {
    fetch(`/api/chat/${id}`)
      .then(async (response) => {
        if (response.ok) setHistory(await response.json());
        else setProblem(await response.text());
      })
      .catch(() => setProblem('The server cannot be reached.'));
  }, [id]);

  if (problem) return <p role="alert">{problem}</p>;
  return history && <Chat id={id} history={history} />;
}
