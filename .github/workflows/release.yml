# This workflow has never been run. Only actionlint has checked it.
name: Archives

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  archive:
    strategy:
      fail-fast: false
      matrix:
        # An archive for Linux needs a glibc as new as its builder's, so those builders are old.
        os: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - name: Build the archive
        run: scripts/package
      - name: Run the demo from the archive
        run: |
          tar -xzf target/package/*.tar.gz -C "$RUNNER_TEMP" --strip-components 1
          cd "$RUNNER_TEMP"
          bin/posse demo
      - uses: actions/upload-artifact@v4
        with:
          name: posse-${{ matrix.os }}
          path: target/package/*.tar.gz
          if-no-files-found: error
