"""The part of Codewright that runs inside a sandbox. Standard library only, CPython 3.10 to 3.14."""
