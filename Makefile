PYTHON ?= python3
BIN := .venv/bin
# Many tests wait for a child process or a daemon, so more workers than cores pay off.
WORKERS ?= 6
# pip's cache would be outside the checkout.
export PIP_NO_CACHE_DIR := 1

.PHONY: demo test test-lab quick lint lab recordings docs deb rpm

demo: .venv/installed
	@$(BIN)/slurm-collectors show --demo

# Needs no root, and changes nothing outside the checkout.
test: .venv/tools
	$(BIN)/pytest -n $(WORKERS) --dist worksteal -m "not lab"

# Needs root. A file's tests share their daemons, so they stay with one worker.
test-lab: lab
	$(BIN)/pytest -n $(WORKERS) --dist loadfile --no-loadscope-reorder -m lab

quick: .venv/tools
	$(BIN)/pytest -q -n 2 -m "not lab and not slow"

# The two plugin files lie in folders named after their agents, which mypy would take for packages.
lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict slurm_collectors collectd/*.py diamond/*.py dashboards benchmarks examples \
		packages docs/generate.py

lab: .venv/tools
	@[ "$$(id -u)" = 0 ] || { echo "The lab installs Debian packages and systems, so needs root."; exit 1; }
	@dpkg -s debootstrap gcc libldap-dev libsasl2-dev rpm >/dev/null 2>&1 || { apt-get update -qq; \
		apt-get install -y -qq debootstrap debian-archive-keyring gcc libldap-dev libsasl2-dev rpm; }
	$(BIN)/pip install -q python-ldap
	$(BIN)/python -m tests.lab install

recordings: lab
	$(BIN)/python -m tests.lab record
	$(BIN)/python -m tests.lab record-nodes
	$(BIN)/python -m tests.lab record-demo

docs: .venv/tools
	$(BIN)/python -m docs.generate
	$(BIN)/python -m dashboards.generate

# These need dpkg-deb and rpmbuild, and write to dist/.
deb rpm: .venv/tools
	rm -f dist/slurm-collectors*.$@
	$(BIN)/python -m packages $@

.venv/installed: setup.cfg
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --upgrade pip
	$(BIN)/pip install -qq -e .
	@touch $@

.venv/tools: .venv/installed
	$(BIN)/pip install -qq -e ".[dev,nvidia,postgres,review]"
	@touch $@
