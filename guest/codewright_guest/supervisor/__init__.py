"""What stands over a runner on a real CPython: it owns the stream, and stops and restores cells."""
