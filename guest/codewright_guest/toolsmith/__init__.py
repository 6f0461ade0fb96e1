"""Reading and running the Python tools that a registry holds."""
