# Builds the wheels once, tests them on real machines, and attaches them to a tagged release.
name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - run: python configure.py --install
      - run: python build_pip_pkg.py --platform all
      - run: python -m tools.audit --need-cuda dist/*.whl
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test -f "dist/pyronn_layers-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  build-macos:
    runs-on: macos-15
    timeout-minutes: 20
    env:
      MACOSX_DEPLOYMENT_TARGET: "12.0" # as TensorFlow's wheel
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: python -m pip install build delocate
      - run: python -m build --config-setting=--build-option=--plat-name=macosx_12_0_arm64
      - name: Check that the library needs only macOS 12 on arm64
        run: delocate-wheel --require-archs arm64 --wheel-dir checked dist/*.whl
      - uses: actions/upload-artifact@v7
        with:
          name: dist-macos
          path: dist/*.whl
          if-no-files-found: error

  test:
    needs: [build, build-macos]
    name: ${{ matrix.os }}, Python ${{ matrix.python }}, ${{ matrix.packages }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: windows-2022, python: "3.10", packages: "tensorflow==2.10.* numpy<2", file: "*win_amd64.whl" }
          - { os: windows-2022, python: "3.11", packages: "tensorflow==2.16.* keras==3.12.*", file: "*win_amd64.whl" }
          - { os: windows-2025, python: "3.13", packages: "tensorflow numpy<2.6", file: "*win_amd64.whl" }
          - { os: ubuntu-24.04, python: "3.10", packages: "tensorflow==2.16.*", file: "*x86_64.whl" }
          - { os: ubuntu-24.04, python: "3.12", packages: "tensorflow-cpu==2.19.*", file: "*x86_64.whl" }
          - { os: ubuntu-24.04, python: "3.13", packages: "tensorflow numpy<2.6", file: "*x86_64.whl" }
          - { os: ubuntu-24.04-arm, python: "3.12", packages: "tensorflow numpy<2.6", file: "*aarch64.whl" }
          - { os: ubuntu-24.04, python: "3.11", packages: "tensorflow", file: "*.tar.gz" }
          - { os: macos-15, python: "3.13", packages: "tensorflow numpy<2.6", file: "*arm64.whl" }
          - { os: macos-15, python: "3.11", packages: "tensorflow", file: "*.tar.gz" }
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v8
        with:
          pattern: dist*
          merge-multiple: true
          path: dist
      - name: Install
        env:
          PACKAGES: ${{ matrix.packages }}
        run: |
          read -ra packages <<< "$PACKAGES"
          python -m pip install "${packages[@]}" hypothesis pytest scipy
          python -m pip install --no-deps dist/${{ matrix.file }} pyronn==0.1.0
          rm -r pyronn_layers _pyronn_layers_cli  # or they would shadow what was installed
      - run: pyronn-layers doctor
      - run: python -m pytest "@tests/on_every_platform.txt"

  fronts:
    needs: [build, build-macos]
    name: ${{ matrix.os }}, Python ${{ matrix.python }}, ${{ matrix.torch }} and ${{ matrix.jax }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: windows-2025, python: "3.13", torch: torch, jax: jax, file: "*win_amd64.whl" }
          - { os: ubuntu-24.04, python: "3.10", torch: "torch==2.6.*", jax: "jax==0.6.2", file: "*x86_64.whl" }
          - { os: ubuntu-24.04, python: "3.13", torch: torch, jax: jax, file: "*x86_64.whl" }
          - { os: ubuntu-24.04-arm, python: "3.12", torch: torch, jax: jax, file: "*aarch64.whl" }
          - { os: macos-15, python: "3.13", torch: torch, jax: jax, file: "*arm64.whl" }
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v8
        with:
          pattern: dist*
          merge-multiple: true
          path: dist
      - name: Install, without TensorFlow
        run: |
          python -m pip install "${{ matrix.torch }}" --index-url https://download.pytorch.org/whl/cpu
          python -m pip install "${{ matrix.jax }}" keras hypothesis pytest scipy tqdm
          python -m pip install --no-deps dist/${{ matrix.file }}
          rm -r pyronn_layers _pyronn_layers_cli  # or they would shadow what was installed
      - run: pyronn-layers doctor
      - run: python -m pytest tests/{conformance,numpy,torch,jax}
      - run: KERAS_BACKEND=torch python -m pytest tests/layers/test_backends.py
      - run: KERAS_BACKEND=jax python -m pytest tests/layers/test_backends.py

  ahead-of-time:
    needs: build
    name: Link and run a compiled model on Windows
    runs-on: windows-2025
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - uses: mamba-org/setup-micromamba@v3
        with:
          init-shell: none
      - uses: actions/download-artifact@v8
        with:
          pattern: dist*
          merge-multiple: true
          path: dist
      - name: Install
        run: |
          micromamba create -y -p "$RUNNER_TEMP/abseil" -c conda-forge libabseil
          echo "CMAKE_PREFIX_PATH=$RUNNER_TEMP/abseil/Library" >> "$GITHUB_ENV"
          echo "$RUNNER_TEMP/abseil/Library/bin" >> "$GITHUB_PATH"
          python -m pip install dist/*win_amd64.whl hypothesis pytest scipy
          rm -r pyronn_layers _pyronn_layers_cli  # or they would shadow what was installed
      - run: python -m pytest -m "deploy and not slow" -k ahead_of_time tests/examples/test_deploy.py

  release:
    needs: [test, fronts, ahead-of-time]
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          pattern: dist*
          merge-multiple: true
          path: dist
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          if gh release view "$GITHUB_REF_NAME" > /dev/null 2>&1; then
            gh release upload "$GITHUB_REF_NAME" dist/*
          else
            gh release create "$GITHUB_REF_NAME" dist/* --verify-tag --generate-notes
          fi
