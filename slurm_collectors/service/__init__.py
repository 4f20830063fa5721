"""`run`: collecting on the clock, with no host agent."""
