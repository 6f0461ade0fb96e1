import { Agent, openStore, tool } from 'codewright';
import { createChatHandler } from 'codewright/ui';
import { cookies } from 'next/headers';
import * as z from 'zod';

const sendReport = tool({
  name: 'send_report',
  description: 'Emails a short report.',
  input: z.object({ to: z.email(), text: z.string() }),
  needsApproval: true,
  // A real app would call its mail service here.
  execute: ({ to, text }) => {
    console.log(`Sent to ${to}: ${text}`);
    return 'sent';
  },
});

async function openChats() {
  const agent = new Agent({
    store: await openStore(process.env.STORE ?? 'chats.db'),
    sandbox: { packages: ['matplotlib'] },
    tools: [sendReport],
    instructions: 'You help with CSV files. Draw charts with matplotlib. Answer in plain text.',
  });
  return createChatHandler({ agent, authenticate });
}

/** Each browser is a user, by the cookie of proxy.ts. Put your own sign-in here. */
async function authenticate() {
  const user = (await cookies()).get('visitor')?.value;
  return user ? { user } : null;
}

// Opened by the first request, since `next build` loads this file too.
let chats: ReturnType<typeof openChats> | undefined;

async function handle(request: Request) {
  chats ??= openChats().catch((error) => {
    // The database may be up by the next request.
    chats = undefined;
    throw error;
  });
  return (await chats)(request);
}

export { handle as GET, handle as POST, handle as DELETE };
