# The checks that need no root. `.ci/run` adds the tests against real daemons, on a Debian machine.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    name: Python ${{ matrix.python }}
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        python: ["3.9", "3.14"]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      # Python 3.9 gets an older mypy and older type stubs, which report errors that are not there.
      - run: make lint
        if: matrix.python != '3.9'
      # GitHub sets CI=true, so a test fails if it skips, unless it is marked `unpackaged`.
      - run: make test
