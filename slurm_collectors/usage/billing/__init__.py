"""What accounts owe: charges, refunds, adjustments of closed months, and budgets."""
