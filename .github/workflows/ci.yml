name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    # Debian has Chromium as a plain package, and .ci/run installs it as root.
    container:
      image: node:${{ matrix.node }}-bookworm
      # The tests mount a small disk, and boot a system for the .deb.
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
      - uses: actions/cache@v4
        with:
          path: ~/.cache/dc-engine-package
          key: package-${{ matrix.node }}-${{ hashFiles('package-lock.json', 'scripts/package/*.ts', 'test/package/build.ts') }}
      - run: .ci/run

  packages:
    runs-on: ubuntu-latest
    # A newer distribution's compiler would make an addon that Ubuntu 22.04 cannot load.
    container: node:24-bookworm
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: apt-get update -q && apt-get install -qy --no-install-recommends g++-aarch64-linux-gnu qemu-user-static
      - run: npm ci --ignore-scripts
      - run: npm run package -- --release
      - run: apt-get install -qy ./packages/*_amd64.deb && dc-engine validate /etc/dc-engine/robot.yaml
      - uses: actions/upload-artifact@v4
        with: { name: packages, path: packages/, compression-level: 0, if-no-files-found: error }

  image:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: docker build --tag dc-engine .
      - run: docker run --rm --network none dc-engine demo --duration 5s
