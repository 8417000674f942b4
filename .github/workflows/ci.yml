name: CI
on:
  push:
  pull_request:
  schedule:
    - cron: "0 3 * * 1"
  workflow_dispatch:
permissions:
  contents: read

# ci/check holds the list of checks. The slow tier runs once a week, and on demand.
jobs:
  # Debian in a privileged container: the MPIs that the docs name, and root for ci/cluster.
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      TIER: ${{ contains(fromJSON('["push", "pull_request"]'), github.event_name) && 'quick' || 'slow' }}
    container:
      image: rust:1-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # Two checks need the last release.
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$PWD"
      - run: rustup component add clippy rustfmt
      - run: ci/check --without containers "$TIER"

  # This check needs Docker, which the job above lacks.
  containers:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: ci/check containers
        env:
          BASE: rust:1-bookworm
