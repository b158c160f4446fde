name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    # As root on Debian, where the scripts install whatever else they need.
    container: rust:1.95-bookworm
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: actions/cache@v4
        with:
          path: |
            /usr/local/cargo/registry
            target
          key: ${{ runner.os }}-${{ hashFiles('Cargo.lock', 'handlers/Cargo.lock') }}
          restore-keys: ${{ runner.os }}-
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: scripts/test
      - run: scripts/test-install
