"""Builds the deb and the rpm."""
