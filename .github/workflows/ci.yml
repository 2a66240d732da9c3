name: CI
on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: '17 3 * * *'

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  # A runner with Go and micromamba, as root on Debian, and the shared test data; see docs/development.md.
  ci:
    runs-on: [self-hosted, linux]
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          # The upgrade tests build the last release from the history.
          fetch-depth: 0
      - name: Put the shared test data beside the checkout
        env:
          SHARED: ${{ vars.SHARED_TEST_DATA }}
        run: ln -sfn "${SHARED:?set the variable SHARED_TEST_DATA to its folder}" ../shared
      - run: bash .ci/run ${{ github.event_name == 'schedule' && '--thorough' || '' }}
