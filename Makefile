# Each target installs what it needs, on a fresh Linux machine too.

UV := $(or $(shell command -v uv),.tools/bin/uv)

.PHONY: demo test test-user test-hard test-manual test-install test-inspect test-ray test-docker \
	lint benchmarks setup browser age

demo: setup
	$(UV) run --no-sync proctor demo

test: setup
	$(UV) run --no-sync pytest -q -n 3 --dist worksteal $(ARGS)

# As root: the sandbox's tests once more, as an ordinary user.
test-user: setup
	.venv/bin/python tests/support/as_user.py -m pytest -q -n 2 -p no:cacheprovider \
		tests/sandbox tests/sealing/test_shortcuts.py

# Kills, full disks, floods and stalls.
test-hard: setup
	.venv/bin/pytest -q -n 2 --dist worksteal tests/hard $(ARGS)

# The commands and code in README.md and docs/.
test-manual: setup
	.venv/bin/pytest -q -n 2 --dist worksteal tests/manual $(ARGS)

# The wheel, and the last commit by its git URL, on the oldest and the newest Python. It installs a
# Python that the machine lacks with micromamba, or else with uv.
test-install: setup
	.venv/bin/pytest -q -n 2 --dist loadgroup tests/install $(ARGS)

# `make test` against the lowest and the newest Inspect that we allow.
test-inspect: setup
	UV=$(UV) sh scripts/test-inspect.sh -q -n 3 --dist worksteal $(ARGS)

# It starts a cluster of its own, in namespaces of its own.
test-ray: setup
	REQUIRE_RAY=1 sh scripts/with-ray.sh .venv/bin/pytest -q tests/ray_cluster $(ARGS)

# As root, on Debian. It starts an engine of its own, in namespaces of its own.
test-docker: setup
	sh scripts/install-mini-swe-agent.sh
	REQUIRE_DOCKER=1 sh scripts/with-docker.sh .venv/bin/pytest -q -n 2 tests/docker \
		tests/manual/test_pages.py::test_a_page_works_with_docker_and_an_agent $(ARGS)

lint: setup
	$(UV) run --no-sync ruff check .
	$(UV) run --no-sync ruff format --check .
	$(UV) run --no-sync mypy
	$(UV) run --no-sync lint-imports

benchmarks: setup
	$(UV) run --no-sync python benchmarks/run.py $(ARGS)

setup: $(UV)
	$(UV) sync --frozen --quiet
	@$(UV) run --no-sync proctor doctor --fix > .venv/doctor.txt || { cat .venv/doctor.txt; exit 1; }

# Without it, `make test` skips the tests that need a browser.
browser:
	command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| sh scripts/install-system.sh 'chromium fonts-dejavu-core' chromium

# Likewise, for the test that the age program opens a vault.
age:
	command -v age || sh scripts/install-system.sh age

.tools/bin/uv:
	sh scripts/install-uv.sh .tools
