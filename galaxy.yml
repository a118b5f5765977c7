---
namespace: gpuready
name: k8s
version: 0.1.0
readme: README.md
description: Working NVIDIA GPUs on Kubernetes, from node pool to a CUDA run on every node
authors:
  - The gpuready.k8s maintainers
license:
  - GPL-3.0-or-later
tags: [cloud, infrastructure, kubernetes, gpu, nvidia, gke]
repository: ""
build_ignore:
  - ".*"
  - "*.tar.gz"
  - Makefile
  - ansible.cfg
  - collections
  - molecule
  - pyproject.toml
  - site.yml
  - tests
  - uv.lock
