---
name: CI
"on":
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: 17 4 * * 1 # the newest versions change without a commit
permissions:
  contents: read

jobs:
  make:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        targets:
          - lint pytest molecule
          - providers examples
          - ecosystem
          - versions-oldest
          - versions-newest
          - kind
    steps:
      - uses: actions/checkout@v7
      - uses: mamba-org/setup-micromamba@v2
      - name: Install kind, and BusyBox for its images
        if: matrix.targets == 'kind'
        run: |
          sudo apt-get update && sudo apt-get install -y busybox-static
          go install sigs.k8s.io/kind@v0.32.0
          go env GOPATH | sed 's|$|/bin|' >>"$GITHUB_PATH"
      - run: make ${{ matrix.targets }}

  sanity:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - {python: "3.11", core: ansible-core==2.18.*}
          - {python: "3.13", core: ansible-core}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: pip install '${{ matrix.core }}'
      # ansible-test refuses to start through the links in collections/.
      - name: Install the collection
        run: ansible-galaxy collection install . -p '${{ runner.temp }}'
      - run: ansible-test sanity --python ${{ matrix.python }}
        working-directory: ${{ runner.temp }}/ansible_collections/gpuready/k8s
