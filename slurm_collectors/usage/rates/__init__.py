"""From `usage.rates` to cost: which price applies, and how prices have changed over time."""
