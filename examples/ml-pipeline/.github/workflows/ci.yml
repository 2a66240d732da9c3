name: ML pipeline
on:
  push:
  pull_request:
  workflow_dispatch:
    inputs:
      min-accuracy:
        description: The accuracy that every model must reach
        type: number
        default: 0.85

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  build:
    name: Build dataset
    runs-on: self-hosted
    outputs:
      checksum: ${{ steps.dataset.outputs.checksum }}
      rates: ${{ steps.sweep.outputs.rates }}
    steps:
      - uses: actions/checkout@v5
      - id: dataset
        name: Generate the data
        uses: ./.github/actions/dataset
      - id: sweep
        name: Choose learning rates
        run: echo 'rates=[0.1, 0.5]' >> "$GITHUB_OUTPUT"

  test:
    name: Test
    needs: build
    strategy:
      fail-fast: false
      matrix:
        rate: ${{ fromJSON(needs.build.outputs.rates) }}
        epochs: [50, 200]
    uses: ./.github/workflows/train.yml
    with:
      rate: ${{ matrix.rate }}
      epochs: ${{ matrix.epochs }}
      checksum: ${{ needs.build.outputs.checksum }}
      min-accuracy: ${{ inputs.min-accuracy || '0.85' }}

  gate:
    name: Gate
    needs: [build, test]
    if: always()
    runs-on: self-hosted
    steps:
      - name: Require every job
        env:
          RESULTS: ${{ join(needs.*.result, ' ') }}
        run: |
          echo "build and test: $RESULTS"
          test "$RESULTS" = "success success"
