name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - uses: mamba-org/setup-micromamba@v2
        if: runner.os == 'Linux'
      - name: Install what the tests need
        run: .ci/install
      - name: Allow user namespaces
        if: runner.os == 'Linux'
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Test on Linux
        if: runner.os == 'Linux'
        run: cargo test --locked --workspace --all-features --no-fail-fast
      # Without CI, a test is skipped if the machine lacks a program that it needs.
      - name: Test on macOS
        if: runner.os == 'macOS'
        run: env -u CI cargo test --locked --workspace --all-features --no-fail-fast
