on: workflow_dispatch
jobs: {a: {runs-on: x, steps: [uses: actions/checkout@v5, run: "echo ${{ vars.V }}; test ${{ secrets.S }} = hunter22"]}}