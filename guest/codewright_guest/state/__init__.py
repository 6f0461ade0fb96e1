"""Saving a kernel's variables and files, and loading them into a new one."""
