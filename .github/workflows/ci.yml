name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    # Debian has Chromium as a plain package, and .ci/run installs it as root.
    container:
      image: node:${{ matrix.node }}-bookworm
      # The tests of a full disk mount a small one.
      options: --privileged --init
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        node: [20, 22, 24]
    env:
      SERVICES_HOME: /var/cache/dc-engine-services
    steps:
      # The tests build the released version from the history.
      - uses: actions/checkout@v4
        with: { fetch-depth: 0 }
      - run: apt-get update -q && apt-get install -qy maven default-jdk-headless python3-venv
      - uses: actions/setup-go@v5
        with: { go-version: stable, cache: false }
      - uses: dtolnay/rust-toolchain@stable
      - uses: mamba-org/setup-micromamba@v2
        with: { micromamba-binary-path: /usr/local/bin/micromamba, init-shell: none }
      - uses: actions/cache@v4
        with:
          path: ${{ env.SERVICES_HOME }}
          key: services-${{ hashFiles('scripts/services', 'scripts/gz', 'scripts/collector/**') }}
      - run: .ci/run
