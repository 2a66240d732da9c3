name: Train
on:
  workflow_call:
    inputs:
      rate: {type: number, required: true}
      epochs: {type: number, required: true}
      checksum: {type: string, required: true}
      min-accuracy: {type: string, required: true}

jobs:
  train:
    name: Train and evaluate
    runs-on: self-hosted
    timeout-minutes: 2
    steps:
      - uses: actions/checkout@v5
      - id: dataset
        name: Generate the data
        uses: ./.github/actions/dataset
      - name: Check that it is the data that was built
        run: test '${{ steps.dataset.outputs.checksum }}' = '${{ inputs.checksum }}'
      - name: Train
        run: awk -v rate=${{ inputs.rate }} -v epochs=${{ inputs.epochs }} -f model/train.awk train.txt
      - name: Evaluate
        env:
          MINIMUM: ${{ inputs.min-accuracy }}
        run: awk -v minimum="$MINIMUM" -f model/evaluate.awk weights.txt test.txt
