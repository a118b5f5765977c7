# Everything is installed inside the checkout: programs in .tools, Python packages in .venv.
PYTHON ?= python3
PROGRAMS = kubernetes-server=1.34.3 kubernetes-node=1.34.3 kubernetes-client=1.34.3 kubernetes-helm=4.2.0 \
	etcd=3.4.16 uv=0.12.21
HELM3 = kubernetes-helm=3.15.1
OPENSTACK = tests/lab/openstack/requirements.txt
CONDA = micromamba create --yes --quiet --override-channels --channel conda-forge --prefix
SYNC = .tools/main/bin/uv sync --quiet --locked --inexact --all-extras --compile-bytecode --python "$$($(PYTHON) -c 'import sys; print(sys.executable)')"

export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/main/bin:$(PATH)
export NO_GCE_CHECK := true

.PHONY: demo test lint pytest kubelet molecule providers bench docs setup

demo: setup
	python -m tests.lab.demo

test: lint pytest kubelet molecule

lint: setup
	ruff check
	ruff format --check
	mypy
	ansible-lint --offline

pytest: setup
	pytest --numprocesses 2 --dist worksteal

kubelet: setup
	python -m tests.lab.sandbox pytest tests/kubelet

molecule: setup
	molecule test

providers: setup
	ls molecule/*/molecule.yml | cut -d/ -f2 | grep -vx default | xargs -P 2 -n 1 molecule test --scenario-name

bench: setup
	$(SYNC) --group bench
	python -m tests.benchmarks.smoke

docs: setup
	python -m tests.reference_pages

setup: .venv/synced

.tools/installed: Makefile
	@command -v micromamba >/dev/null || { echo "micromamba is missing: https://mamba.readthedocs.io" >&2; exit 1; }
	rm -rf .tools
	$(CONDA) $(CURDIR)/.tools/main $(PROGRAMS)
	$(CONDA) $(CURDIR)/.tools/helm3 $(HELM3)
	touch $@

.venv/synced: .tools/installed pyproject.toml uv.lock $(OPENSTACK)
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null \
		|| { echo "Python 3.11 or later is missing; name one with PYTHON=..." >&2; exit 1; }
	$(SYNC)
	@# Keystone and Magnum have an environment of their own, apart from the clients under test.
	.tools/main/bin/uv venv --quiet --clear --python .venv/bin/python .tools/openstack
	.tools/main/bin/uv pip sync --quiet --compile-bytecode --python .tools/openstack $(OPENSTACK)
	touch $@
