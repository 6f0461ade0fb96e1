import { redirect } from 'next/navigation';

/** A chat's id is in its address, so that a reload comes back to it. */
export function GET() {
  redirect(`/${crypto.randomUUID()}`);
}
