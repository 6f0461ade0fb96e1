"""The part of Codewright inside a sandbox. Standard library only, CPython 3.10 to 3.14."""
