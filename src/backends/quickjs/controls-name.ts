/** The one global through which the worker, and a rewritten cell, reach our code in QuickJS. */
export const CONTROLS = '$codewright';

/**
 * A snapshot holds our code in QuickJS as it then was. Raise this when the worker could no longer
 * drive that, so that such a snapshot's variables are dropped by name.
 */
export const CONTROLS_VERSION = 1;
