name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  ci:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          # Slicer's Python, that of .python-version, and the newest.
          python-version: |
            3.12
            3.14
            3.15
      - run: .ci/run

  newest-python:
    runs-on: ubuntu-latest
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"
      - run: LASHAPE_PYTHON=3.15 ./run test Testing/Core

  # This job has not been run yet. It runs Testing/Application in Slicer's official release for Linux.
  application:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Install what Slicer needs from the system
        run: >-
          sudo apt-get update -qq && sudo apt-get install -y -qq xvfb libglu1-mesa libgl1-mesa-dri libnss3
          libpulse-mainloop-glib0 libasound2t64 qt5dxcb-plugin
      - name: Download Slicer's latest stable release
        run: |
          mkdir "$RUNNER_TEMP/Slicer"
          curl --fail --location "https://download.slicer.org/download?os=linux&stability=release" |
            tar --extract --gzip --strip-components=1 --directory "$RUNNER_TEMP/Slicer"
      - name: Run the scenarios
        run: |
          export LASHAPE_SLICER="$RUNNER_TEMP/Slicer/Slicer"
          xvfb-run --auto-servernum --server-args="-screen 0 1920x1080x24" ./run test Testing/Application
