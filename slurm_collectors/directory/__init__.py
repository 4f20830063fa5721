"""Who belongs where: look-ups in the Unix group database and in LDAP."""
