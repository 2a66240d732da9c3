name: Wheel tests
on: [push, workflow_dispatch]

jobs:
  build:
    runs-on: self-hosted
    steps:
      - name: Build the wheel
        run: |
          echo compiling
          sleep "${BUILD_SECONDS:-0}"

  gpu:
    needs: build
    runs-on: self-hosted
    strategy:
      fail-fast: false
      matrix:
        cuda: ['12.1', '12.3']
        x64: [0, 1]
        include: [{cuda: '12.3', x64: 2}]
    steps:
      - uses: actions/checkout@v5
      - name: Wait for a debugger
        continue-on-error: true
        run: test ${{ matrix.cuda }} != 12.3
      - name: Test
        run: pytest -q tests/test_gpu.py

  cpu:
    needs: build
    runs-on: self-hosted
    strategy:
      fail-fast: false
      matrix:
        workers: [1, 64]
        x64: [0, 1]
    steps:
      - uses: actions/checkout@v5
      - name: Test
        run: WORKERS=${{ matrix.workers }} pytest -q tests/test_cpu.py
