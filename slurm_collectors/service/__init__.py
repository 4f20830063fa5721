"""`run`: collecting on the clock, with no agent."""
