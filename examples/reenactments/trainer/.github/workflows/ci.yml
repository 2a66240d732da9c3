name: Package tests
on: [push, workflow_dispatch]

jobs:
  integration:
    runs-on: self-hosted
    container: ${{ vars.IMAGE || 'bash:5' }}
    steps:
      - uses: actions/checkout@v5
      - name: Run tests
        run: sh ci/test.sh
      - name: Clean up
        if: always()
        run: rm -r reports
