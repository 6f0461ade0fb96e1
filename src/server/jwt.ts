/** Users by their JSON Web Tokens, which an identity provider has signed. */
import { createRemoteJWKSet, errors, jwtVerify } from 'jose';
import * as z from 'zod';
import { identifier, optionsObject, parseOptions } from '../core/options.js';
import { type Authenticate, bearerOf } from './callers.js';
import { Refusal } from './refusal.js';

const isSafeAddress = (given: string) => {
  const { protocol, hostname = '' } = URL.parse(given) ?? {};
  const isLoopback = ['localhost', '127.0.0.1', '[::1]'].includes(hostname);
  return protocol === 'https:' || (protocol === 'http:' && isLoopback);
};

/** Checks {@link JwtOptions}. */
export const jwtOptions = optionsObject({
  /** The URL of the provider's key set. Users then send their JWTs as Bearer tokens. */
  jwks: z.string().refine(isSafeAddress, 'expected an https:// URL, or an http:// one on loopback'),
  /** What a JWT's `iss` must be. */
  issuer: z.string().min(1),
  /** What a JWT's `aud` must hold. */
  audience: z.string().min(1),
  /** A user is an admin if their JWT has this in `roles`, `groups`, `permissions` or `scope`. Default: nobody is. */
  adminRole: z.string().min(1).optional(),
});

/** The options of {@link verifyJwts}. */
export interface JwtOptions extends z.input<typeof jwtOptions> {}

const ROLE_CLAIMS = ['roles', 'groups', 'permissions', 'scope'];
const CLOCK_TOLERANCE_SECONDS = 5;

/** An `authenticate` whose user is a JWT's `sub`. No other claim is kept, as a run's context is stored. */
export function verifyJwts(options: JwtOptions): Authenticate {
  const { jwks, issuer, audience, adminRole } = parseOptions(jwtOptions, options, 'verifyJwts');
  const keySet = createRemoteJWKSet(new URL(jwks));
  const keyFor: Parameters<typeof jwtVerify>[1] = (...token) =>
    keySet(...token).catch((cause: unknown) => {
      const isOwnFault =
        cause instanceof errors.JWKSNoMatchingKey ||
        cause instanceof errors.JWKSMultipleMatchingKeys ||
        cause instanceof errors.JOSENotSupported;
      throw isOwnFault ? cause : new Error(`The key set at ${jwks} cannot be read.`, { cause });
    });
  const rules = {
    issuer,
    audience,
    requiredClaims: ['exp'],
    clockTolerance: CLOCK_TOLERANCE_SECONDS,
  };

  return async (request) => {
    const token = bearerOf(request);
    if (!token) return null;
    const { payload } = await jwtVerify(token, keyFor, rules).catch((error: unknown) => {
      throw error instanceof errors.JOSEError ? refused(error.message) : error;
    });
    const user = identifier.safeParse(payload.sub).data;
    if (!user) throw refused('its "sub" claim names no user');
    const roles = ROLE_CLAIMS.flatMap((claim) => {
      const value = payload[claim];
      return claim === 'scope' && typeof value === 'string' ? value.split(' ') : value;
    });
    return { user, admin: adminRole !== undefined && roles.includes(adminRole) };
  };
}

function refused(reason: string): Refusal {
  return new Refusal(401, 'wrong-token', `That JWT is refused: ${reason}. Sign in again.`);
}
