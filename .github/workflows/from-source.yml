# Compiles jaxlib for the CPU from JAX's public repository, then runs JAX's smoke tests on it.
# That is hours of work, so it runs only when started by hand, on a runner that you name.
name: Real build from source

on:
  workflow_dispatch:
    inputs:
      runner:
        description: Label of a large Linux runner that has git and a C++ compiler
        type: string
        required: true
      jax:
        description: The release, in jaxlib's numbering; empty for the newest that fits
        type: string
      python:
        description: Python version, 3.11 or later
        type: string
        default: "3.12"

permissions:
  contents: read

jobs:
  build:
    runs-on: ${{ inputs.runner }}
    timeout-minutes: 1440
    env:
      # Through the environment, so that the shell never reads it as code.
      WANTED_JAX: ${{ inputs.jax }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ inputs.python }}
      - name: Install jaxbuild
        run: |
          python -m venv "$RUNNER_TEMP/tool"
          "$RUNNER_TEMP/tool/bin/pip" install .
          echo "$RUNNER_TEMP/tool/bin" >>"$GITHUB_PATH"
          mkdir -p "$RUNNER_TEMP/results"
      - name: Compile, install and verify
        run: |
          jaxbuild from-source --recipe=local --cpu --jax="$WANTED_JAX" --root="$RUNNER_TEMP/builds"
      - name: Run JAX's smoke tests
        run: |
          jaxbuild submit-tests --suite=smoke --root="$RUNNER_TEMP/builds" \
            --junit="$RUNNER_TEMP/results/junit.xml" --html="$RUNNER_TEMP/results/report.html"
      - name: Gather the logs
        if: always()
        continue-on-error: true  # a plan that was refused leaves no build
        run: |
          jaxbuild logs --root="$RUNNER_TEMP/builds" >"$RUNNER_TEMP/results/logs.txt"
          jaxbuild status --json --root="$RUNNER_TEMP/builds" >"$RUNNER_TEMP/results/status.json"
      - uses: actions/upload-artifact@v6
        if: always()
        with:
          name: logs
          path: ${{ runner.temp }}/results
