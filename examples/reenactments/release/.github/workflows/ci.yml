name: Release
on: [push, workflow_dispatch]

jobs:
  plan:
    runs-on: self-hosted
    outputs:
      entries: ${{ steps.list.outputs.entries }}
    steps:
      - id: list
        run: echo 'entries=["cu122", "cu121", "cu118", "cpu"]' >> "$GITHUB_OUTPUT"

  stage:
    needs: plan
    runs-on: self-hosted
    strategy:
      matrix:
        entry: ${{ fromJSON(needs.plan.outputs.entries) }}
    steps:
      # The test serves this action, from an origin that goes silent in the middle of it.
      - uses: example/builder/sub@v1
