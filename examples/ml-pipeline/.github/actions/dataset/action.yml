name: Dataset
description: Writes train.txt and test.txt.
outputs:
  checksum:
    description: The checksum of both files.
    value: ${{ steps.write.outputs.checksum }}
runs:
  using: composite
  steps:
    - id: write
      name: Draw the samples
      shell: bash
      run: |
        awk -v seed=1 -v samples=2000 -f model/data.awk > train.txt
        awk -v seed=2 -v samples=500 -f model/data.awk > test.txt
        echo "checksum=$(cat train.txt test.txt | cksum)" >> "$GITHUB_OUTPUT"
