sandbox:
  # Fail, and do not fall back to wasm, on a node that has no Landlock.
  backend: native
  packages: [pandas, matplotlib]
