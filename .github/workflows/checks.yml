# Runs `.ci/run` on every change, and `.ci/run all` every night.
name: Checks

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    env:
      STEPS: ${{ (github.event_name == 'schedule' || github.event_name == 'workflow_dispatch') && 'all' || '' }}
      UV_TORCH_BACKEND: cpu # PyPI's PyTorch for Linux brings gigabytes of CUDA.
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - name: Make room for the test environments
        if: env.STEPS == 'all'
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: .ci/run ${STEPS:+"$STEPS"}
