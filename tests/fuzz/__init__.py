"""Our parsers under arbitrary input. `python -m tests.fuzz` runs them under atheris."""
