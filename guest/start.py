"""Starts the guest on a real CPython: `start.py MODULE SETTINGS`, with the settings as JSON."""

import importlib
import json
import sys

if __name__ == "__main__":
    module = importlib.import_module(f"codewright_guest.{sys.argv[1]}")
    # This folder is not for cells to import from.
    del sys.path[0]
    module.main(json.loads(sys.argv[2]))
