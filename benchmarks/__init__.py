"""Measurements of speed and size, against real daemons."""
