import { type NextRequest, NextResponse } from 'next/server';

/** Gives each browser an id that nobody can guess, in place of a sign-in. */
export function proxy(request: NextRequest) {
  const response = NextResponse.next();
  if (!request.cookies.has('visitor')) {
    response.cookies.set('visitor', crypto.randomUUID(), { httpOnly: true, sameSite: 'lax' });
  }
  return response;
}

// Pages only. Next.js would cut an upload that passed through here at 10 MB.
export const config = { matcher: '/((?!api/|_next/).*)' };
