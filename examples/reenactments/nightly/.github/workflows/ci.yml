name: Nightly
on: [push, workflow_dispatch]

jobs:
  tpu:
    name: TPU test (lib=${{ matrix.lib }}, ${{ matrix.tpu.type }})
    runs-on: self-hosted
    strategy:
      fail-fast: false
      matrix:
        lib: [head, latest, nightly, oldest]
        tpu: [{type: v4-8}, {type: v5e-8}]
    env:
      LIB: ${{ matrix.lib }}
      TPU: ${{ matrix.tpu.type }}
    steps:
      - uses: actions/checkout@v5
      - name: Test
        run: pytest -q tests
      - name: Report
        if: failure() || cancelled()
        run: echo telling the team
