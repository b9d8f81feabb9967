name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Install the tools
        run: |
          python -m pip install --upgrade pip
          python -m pip install --group wheel --group test
      - name: Install OpenMP for LightGBM and XGBoost
        if: runner.os == 'macOS'
        run: brew install libomp
      - name: Build
        env:
          PORTABLE: ${{ runner.os == 'Linux' && '--zig --compatibility manylinux2014' || '' }}
        run: |
          read -ra flags <<< "$PORTABLE"
          maturin build --release --locked --out dist "${flags[@]}"
          python scripts/runtime_wheel.py dist/fastvote-*.whl
      - name: Build the sdist
        if: matrix.os == 'ubuntu-24.04'
        run: maturin sdist --out dist
      - name: Test the installed wheel
        run: |
          python -m pip install dist/fastvote-*.whl
          python -m pytest
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.os }}
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: wheel
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Attach the files to a draft release
        env:
          GH_TOKEN: ${{ github.token }}
        run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --draft --generate-notes
