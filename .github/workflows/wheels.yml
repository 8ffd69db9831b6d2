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
    runs-on: ubuntu-22.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: python configure.py --install
      - run: python build_pip_pkg.py --platform all
      - run: python -m tools.audit --need-cuda dist/*.whl
      - name: Check that the tag is the version
        if: github.ref_type == 'tag'
        run: test -f "dist/pyronn_layers-${GITHUB_REF_NAME#v}.tar.gz"
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
          if-no-files-found: error

  test:
    needs: build
    name: ${{ matrix.os }}, Python ${{ matrix.python }}, ${{ matrix.packages }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: windows-2022, python: "3.10", packages: "tensorflow==2.10.* numpy<2", file: "*win_amd64.whl" }
          - { os: windows-2022, python: "3.11", packages: "tensorflow==2.16.* keras==3.12.*", file: "*win_amd64.whl" }
          - { os: windows-2025, python: "3.13", packages: "tensorflow", file: "*win_amd64.whl" }
          - { os: ubuntu-22.04, python: "3.10", packages: "tensorflow==2.16.*", file: "*x86_64.whl" }
          - { os: ubuntu-24.04, python: "3.12", packages: "tensorflow-cpu==2.19.*", file: "*x86_64.whl" }
          - { os: ubuntu-24.04, python: "3.13", packages: "tensorflow", file: "*x86_64.whl" }
          - { os: ubuntu-24.04-arm, python: "3.12", packages: "tensorflow", file: "*aarch64.whl" }
          - { os: ubuntu-24.04, python: "3.11", packages: "tensorflow", file: "*.tar.gz" }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/download-artifact@v4
        with:
          name: dist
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

  release:
    needs: test
    if: github.ref_type == 'tag'
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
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
