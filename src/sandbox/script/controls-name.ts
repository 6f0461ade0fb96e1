/** The one global through which the worker, and a rewritten cell, reach our code in QuickJS. */
export const CONTROLS = '$codewright';
