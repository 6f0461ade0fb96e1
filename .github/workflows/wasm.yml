# macOS and Windows have only the wasm backend. Linux is here to tell their failures from others.
name: wasm

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  wasm:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest, ubuntu-latest]
        node: [20, 24]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: ${{ matrix.node }}
          cache: npm
      - name: Install and build
        id: build
        run: node scripts/set-up.js
      - name: Test the backend and its installer
        run: npx vitest run backends/wasm packages/wasm install-wasm conformance/wasm
      - name: Chart a CSV with pandas
        if: ${{ !cancelled() && steps.build.outcome == 'success' }}
        run: node scripts/check-chart.js wasm chart.png
      - uses: actions/upload-artifact@v5
        if: ${{ !cancelled() }}
        with:
          name: chart-${{ matrix.os }}-node-${{ matrix.node }}
          path: chart.png
          if-no-files-found: ignore
