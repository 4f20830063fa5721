"""What can be asked of the ledger. Each report is a function from a Period to a Report."""
