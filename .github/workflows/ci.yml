name: CI
on: [push, pull_request]
permissions:
  contents: read

jobs:
  # Debian in a privileged container: the MPIs that the docs name, and root for ci/cluster.
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    env:
      RANKWISE_EXPECT_ALL: 1
    container:
      image: rust:1-bookworm
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # ci/api and ci/released need the last release.
      - uses: mamba-org/setup-micromamba@v2
      - run: git config --global --add safe.directory "$PWD"
      - run: rustup component add clippy rustfmt
      - run: ci/test openmpi
      - run: ci/install mpich && ci/lint
      - run: ci/suite --rest openmpi && ci/suite mpich
      - run: ci/transports openmpi defaults ucx
      - run: ci/targets
      - run: ci/random openmpi mpich
      - run: ci/released openmpi
      - run: ci/hosts openmpi
      - run: ci/package
      - run: ci/demo

  containers:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      matrix:
        mpi: [openmpi, mpich]
    steps:
      - uses: actions/checkout@v4
      - run: ci/containers ${{ matrix.mpi }}
        env:
          BASE: rust:1-bookworm
