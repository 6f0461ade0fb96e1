"""Linux's confinement, for the native backend."""
