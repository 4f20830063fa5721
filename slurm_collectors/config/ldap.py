"""The `ldap` block."""

import logging
import re
from typing import Annotated, Optional

from .values import Block, Secret, option, seconds

log = logging.getLogger(__name__)


class Ldap(Block, frozen=True):
    url: Annotated[str, option("`ldaps://host`, or `ldap://host`, which uses StartTLS.")]
    base: Annotated[str, option("The DN under which the users are.")]
    attribute: Annotated[str, option("The attribute to group by.")] = "department"
    user_attribute: Annotated[str, option("The attribute that holds the login name.")] = "uid"
    bind_dn: Annotated[Optional[str], option("The DN to bind as. Default: anonymous.")] = None
    password: Annotated[Optional[Secret], option("The password of `bind_dn`.")] = None
    password_file: Annotated[Optional[str], option("A file that holds the password.")] = None
    ca_file: Annotated[
        Optional[str], option("CA certificates to trust. Default: the system's.")
    ] = None
    refresh: Annotated[float, seconds("How long a user's value is cached.", ge=0)] = 86400

    def check(self) -> None:
        if not re.fullmatch(r"ldaps?://[^@\s]+", self.url):
            raise ValueError("url must look like ldaps://host, with no credentials in it")
        for name in (self.attribute, self.user_attribute):
            if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9.;-]*", name):
                raise ValueError(f"{name!r} is not the name of an LDAP attribute")
        if self.bind_dn and not (self.password or self.password_file):
            raise ValueError("bind_dn needs password or password_file")
        if not self.bind_dn and (self.password or self.password_file):
            log.warning("config: the LDAP password is not used without bind_dn")
