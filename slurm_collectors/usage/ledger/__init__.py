"""The ledger's file: its formats, reading, writing and the lock."""
