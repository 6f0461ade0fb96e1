"""Reads and tests Python tools. The runner knows nothing of it: trusted cells import it."""
