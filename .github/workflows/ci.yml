name: CI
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
  # A runner with Go and micromamba, as root on Debian, and the shared test data; see docs/development.md.
  ci:
    runs-on: [self-hosted, linux]
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - name: Put the shared test data beside the checkout
        env:
          SHARED: ${{ vars.SHARED_TEST_DATA }}
        run: ln -sfn "${SHARED:?set the variable SHARED_TEST_DATA to its folder}" ../shared
      - run: bash .ci/run
