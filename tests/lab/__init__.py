"""Real daemons for the tests, from Debian's packages, each kept inside a folder of its own."""
