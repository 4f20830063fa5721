import pytest

from slurm_collectors.config import load
from slurm_collectors.config.ldap import Ldap
from slurm_collectors.config.outputs import InfluxOutput
from slurm_collectors.config.values import Secret
from slurm_collectors.errors import ConfigError

OLD = """\
influxdb_host: tsdb.example.org
influxdb_port: 8443
influxdb_ssl: True
influxdb_verify_ssl: false
influxdb_database: hpc
influxdb_username: writer
influxdb_password: 0123
user_lookup: yes
ldap_hostname: dc.example.org
ldap_username: CN=reader,DC=example,DC=org
ldap_password: hunter2
ldap_userbase: OU=people,DC=example,DC=org
ldap_username_attrib: sAMAccountName
ldap_grouping_attrib: division
groups:
  - chem
  - no
"""


@pytest.fixture
def loaded(tmp_path):
    def config_of(text):
        (tmp_path / "config.yaml").write_text(text)
        return load(str(tmp_path / "config.yaml"))

    return config_of


def test_every_key(loaded):
    config = loaded(OLD)
    assert (config.schemas, config.groups) == (("slurm-influxdb",), ("chem", "no"))
    assert config.outputs == (
        InfluxOutput(
            url="https://tsdb.example.org:8443",
            database="hpc",
            username="writer",
            password=Secret("0123"),
            verify_tls=False,
        ),
    )
    assert config.ldap == Ldap(
        url="ldaps://dc.example.org:636",
        base="OU=people,DC=example,DC=org",
        attribute="division",
        user_attribute="sAMAccountName",
        bind_dn="CN=reader,DC=example,DC=org",
        password=Secret("hunter2"),
    )


def test_blanks_and_our_own_keys_beside_the_old(loaded):
    config = loaded(
        "influxdb_host: ::1\ninfluxdb_database: hpc\ninfluxdb_username:\ninfluxdb_password: ''\n"
        "influxdb_verify_ssl: /etc/ca.pem\nuser_lookup: false\nldap_hostname:\ngroups:\n"
        "schemas: native, slurm-influxdb\noutputs: [{type: prometheus}]\n"
    )
    assert (config.ldap, config.groups, config.schemas) == (None, (), ("native", "slurm-influxdb"))
    assert config.outputs[0].type == "prometheus"
    assert config.outputs[1] == InfluxOutput(
        url="http://[::1]:8086", database="hpc", ca_file="/etc/ca.pem"
    )


def test_half_a_login_is_none(loaded):
    config = loaded(OLD.replace(" writer", "").replace(" hunter2", ""))
    assert (config.outputs[0].password, config.ldap.bind_dn) == (None, None)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "influxdb_port",
            "influxdb_prot",
            "unknown key; did you mean influxdb_port",
        ),
        ("ldap_password: hunter2", "ldap_password:hunter2: x", "ldap_password: unknown key"),
        ("ldap_password: hunter2", "ldap_password=hunter2: x", "ldap_password: unknown key"),
        ("influxdb_database: hpc", "", "influxdb_database: is required"),
        ("8443", "https", "influxdb_port: 'https' is not a number"),
        ("dc.example.org", "ldaps://dc", "ldap_hostname: must be a name or an address alone"),
        ("user_lookup: yes", "user_lookup: ldap", "user_lookup: 'ldap' is neither true nor false"),
    ],
)
def test_a_mistake_is_named_by_the_old_key(loaded, old, new, message):
    with pytest.raises(ConfigError, match=message) as raised:
        loaded(OLD.replace(old, new))
    assert "hunter2" not in str(raised.value)
