
on: [workflow_dispatch, push, pull_request]
jobs: {test: {runs-on: x, steps: [uses: actions/checkout@v5, run: 'echo "numpy==$(cat version)"; test $(cat version) != 9']}}