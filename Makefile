PYTHON ?= python3
BIN := .venv/bin
IS_ROOT := $(filter 0,$(shell id -u))
# The daemon tests mostly wait, so more workers than cores pay off.
PYTEST := $(BIN)/pytest -n 6 --dist loadfile --no-loadscope-reorder

.PHONY: demo test quick lint lab recordings docs deb rpm

demo: .venv/installed
	@$(BIN)/slurm-collectors show --demo

test: .venv/tools $(if $(IS_ROOT),lab)
	$(if $(IS_ROOT),,@echo "Not root, so the tests that start real daemons will be skipped.")
	$(PYTEST)

quick: .venv/tools
	$(BIN)/pytest -q -n 2 -m "not lab and not slow"

# The two plugin files lie in folders named after their agents, which mypy would take for packages.
lint: .venv/tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict slurm_collectors collectd/*.py diamond/*.py dashboards benchmarks examples \
		packages docs/generate.py

lab: .venv/tools
	@dpkg -s debootstrap gcc libldap-dev libsasl2-dev rpm >/dev/null 2>&1 || { apt-get update -qq; \
		apt-get install -y -qq debootstrap debian-archive-keyring gcc libldap-dev libsasl2-dev rpm; }
	$(BIN)/pip install -q python-ldap
	$(BIN)/python -m tests.lab install

recordings: lab
	$(BIN)/python -m tests.lab record
	$(BIN)/python -m tests.lab record-nodes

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
