"""A real slapd on loopback, with TLS under a certificate of its own."""

import base64
import shutil
import subprocess

from .daemon import Daemon, free_port, listening
from .roots import BOOKWORM

BASE = "dc=example,dc=org"
ADMIN, PASSWORD = f"cn=admin,{BASE}", "s3cret pass"


class Slapd:
    """`people` maps a login name to its departmentNumber, or to None."""

    def __init__(self, people):
        self.people = people

    def __enter__(self):
        folder = self.folder = BOOKWORM.new_folder("slapd")
        self.ca_file, ports = folder / "cert.pem", (free_port(), free_port())
        self.ldaps, self.ldap = f"ldaps://127.0.0.1:{ports[0]}", f"ldap://127.0.0.1:{ports[1]}"
        request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem"
        names = ["-subj", "/CN=127.0.0.1", "-addext", "subjectAltName=IP:127.0.0.1"]
        subprocess.run([*request.split(), *names], cwd=folder, check=True, capture_output=True)
        schemas = "".join(
            f"include /etc/ldap/schema/{x}.schema\n" for x in ("core", "cosine", "inetorgperson")
        )
        (folder / "slapd.conf").write_text(
            f"{schemas}modulepath /usr/lib/ldap\nmoduleload back_mdb\n"
            f"TLSCertificateFile {self.ca_file}\nTLSCertificateKeyFile {folder}/key.pem\n"
            f'database mdb\ndirectory {folder}\nsuffix "{BASE}"\n'
            f'rootdn "{ADMIN}"\nrootpw "{PASSWORD}"\nsecurity tls=1\n'
        )
        load = BOOKWORM.command("/usr/sbin/slapadd", "-q", "-f", folder / "slapd.conf")
        subprocess.run(load, input=self._entries(), text=True, check=True)
        options = ["-f", folder / "slapd.conf", "-h", f"{self.ldaps} {self.ldap}", "-d", "stats"]
        command = BOOKWORM.daemon_command("slapd", *options)
        self.daemon = Daemon(command, folder / "slapd.log", lambda: all(map(listening, ports)))
        self.daemon.start()
        return self

    def __exit__(self, *_):
        self.daemon.stop()
        shutil.rmtree(self.folder)

    def _entries(self):
        entries = [f"dn: {BASE}\nobjectClass: domain\ndc: example\n"]
        for number, (login, department) in enumerate(self.people.items()):
            values = {"uid": login, "departmentNumber": department}
            encoded = (
                f"{k}:: {base64.b64encode(v.encode()).decode()}\n" for k, v in values.items() if v
            )
            entries.append(
                f"dn: cn=p{number},{BASE}\nobjectClass: inetOrgPerson\n"
                f"cn: p{number}\nsn: p\n{''.join(encoded)}"
            )
        return "\n".join(entries)
