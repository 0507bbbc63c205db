name: Weekly

on:
  schedule:
    - cron: "17 3 * * 6"
  workflow_dispatch:
    inputs:
      seed:
        description: The seed of a run to repeat. By default it is new.

permissions:
  contents: read

jobs:
  long-runs:
    name: ${{ matrix.run }}
    runs-on: ubuntu-latest
    container:
      image: node:20-bookworm
      # The chaos run and the soak make their own networks and disks.
      options: --privileged --init
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        run: [long, fuzz, chaos, soak]
    env:
      NO_COLOR: "1"
      SERVICES_HOME: /var/cache/dc-engine-services
    steps:
      - uses: actions/checkout@v4
      - if: matrix.run == 'chaos' || matrix.run == 'soak'
        run: apt-get update -q && apt-get install -qy python3-venv iproute2 nftables
      - if: matrix.run == 'chaos'
        run: apt-get install -qy libfaketime maven default-jdk-headless
      - if: matrix.run == 'chaos'
        uses: mamba-org/setup-micromamba@v2
        with: { micromamba-binary-path: /usr/local/bin/micromamba, init-shell: none }
      - run: npm ci
      - name: Run it
        shell: bash
        env:
          RUN: ${{ matrix.run }}
          SEED: ${{ inputs.seed }}
        run: |
          options=(--seed "${SEED:-$(shuf -i 1-2147483647 -n 1)}")
          echo "npm run test:$RUN -- ${options[*]}" | tee -a "$GITHUB_STEP_SUMMARY"
          if [[ $RUN == chaos || $RUN == soak ]]; then options+=(--log "$PWD/run.log"); fi
          npm run "test:$RUN" -- "${options[@]}"
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.run }}-log
          path: run.log
          if-no-files-found: ignore
