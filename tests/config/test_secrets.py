"""A secret loads whole, or the administrator is told. No message shows any part of it."""

import random
import re
import string

import pytest

from slurm_collectors.config import from_mapping, legacy, unquoted_secrets, yaml_file
from slurm_collectors.errors import ConfigError
from slurm_collectors.outputs.monster import Monster

BLOCK = "outputs:\n- type: influxdb\n  database: d\n  username: u\n  password: %s\n  timeout: 5\n"
FLOW = "outputs: [{type: influxdb, database: d, username: u, password: %s, timeout: 5}]"
OLD = "influxdb_host: h\ninfluxdb_database: d\ninfluxdb_username: u\ninfluxdb_password: %s\n"
PLACES = {
    "block": BLOCK,
    "flow": FLOW,
    "token": "outputs: [{type: influxdb, token: %s, bucket: b}]",
    "dsn": "outputs: [{dsn: %s, type: monster}]",
    "ldap": "ldap: {url: 'ldaps://h', bind_dn: me, password: %s, base: o=x}",
    "legacy": OLD,
    "legacy flow": "{influxdb_password: %s, influxdb_host: h, influxdb_database: d,"
    " influxdb_username: u}",
}
# No message of ours has these letters, so any one of them in a message is a leak.
MARKED = re.compile("[QZXJ]")
AWKWARD = [
    *("QZ,XJ", "QZ, XJ", "QZ,XJ: QQ", "QZ,XJ,XJ", "QZ,X: 1,X: 2", "QZ,timeout", ",QZ", "QZ}XJ"),
    *("!QZ", "!QZ XJ", "! QZ", "!!QZ", "!Q!Z", "!%QZ", "!", "&QZ", "&QZ XJ", "*Q", "*QZ", "*Q$"),
    *("#QZ", "QZ #XJ", "null", "NULL", "~", "|", ">-", ">QZ", "@QZ", "{Q,Q}", "[QZ]", "QZ: XJ"),
    *('"\\Q"', "'QZ'XJ", "\u201cQZ\u201d", "0123", "no", "QZ#XJ"),
    *('"QZ",XJ', "'QZ',XJ", "[QZ],XJ", "{QZ},XJ"),
]


def loaded(text):
    return from_mapping(legacy.translate(yaml_file.parse(text.encode())))


def secret_in(text):
    config = loaded(text)
    block = config.ldap or config.outputs[0]
    found = [getattr(block, name, None) for name in ("password", "token", "dsn")]
    return next((each.reveal() for each in found if each), None)


def assert_whole_or_told(template, secret, caplog):
    caplog.clear()
    try:
        is_whole, told = secret_in(template % secret) == secret, ""
    except ConfigError as error:
        is_whole, told = False, str(error)
    told += "".join(caplog.messages)
    assert is_whole or told, secret
    assert not MARKED.search(told), (secret, told)


@pytest.mark.parametrize("place", PLACES)
def test_an_unquoted_secret_is_whole_or_reported_and_never_shown(place, caplog):
    chance = random.Random(place)
    marks = [*string.punctuation, ", ", ": ", " ", *"QZXJ" * 5]
    made = ("".join(chance.choices(marks, k=chance.randint(0, 4))) + "Q" for _ in range(200))
    # After ` # `, the rest is plainly a comment.
    for secret in [*AWKWARD, *(each.strip() for each in made if "# " not in each)]:
        assert_whole_or_told(PLACES[place], secret, caplog)


@pytest.mark.parametrize("place", PLACES)
def test_the_advice_to_quote_works(place, caplog):
    for secret in AWKWARD:
        assert secret_in(PLACES[place] % ("'" + secret.replace("'", "''") + "'")) == secret
    assert not caplog.messages


@pytest.mark.parametrize(
    "text",
    [
        "rest: {url: http://me:QZ,XJ@host:6820}",
        "rest: {token_command: echo QZ,XJ}",
        "ldap: {password:QZ,XJ,XJ}",
        "ldap:\n  password:QZ: 1\n  password:QZ: 2",
        BLOCK % "QZ\n  password: XJ",
        BLOCK.replace("password: %s", "port: 1") + "    password:QZ",
        BLOCK.replace("  password: %s", "    password:QZ"),
        FLOW.replace(", password: %s", " password=QZ"),
        BLOCK % "!vault |\n    QZ",
    ],
)
def test_a_secret_that_strays_from_its_key_is_refused_unseen(text):
    with pytest.raises(ConfigError) as raised:
        loaded(text)
    assert not MARKED.search(str(raised.value))


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        (BLOCK % "QZ  # rotated yearly", "QZ"),
        (BLOCK % "!!str 0123", "0123"),
        (BLOCK % "|-\n    QZ", "QZ"),
        (BLOCK % "&pw QZ" + "- {type: influxdb, database: e, username: u, password: *pw}", "QZ"),
        (FLOW.replace(", ", ",") % "QZ", "QZ"),
        (BLOCK % "null\n  password_file: /p", None),
        (BLOCK % " # none yet", None),
        (OLD.replace(": u", ": ~") % "~", None),
    ],
)
def test_yaml_that_is_meant_loads_without_a_word(text, secret, caplog):
    assert (secret_in(text), caplog.messages) == (secret, [])


@pytest.mark.parametrize(
    "text", [OLD.replace(": u", ":") % "QZ", "ldap: {url: 'ldaps://h', base: o=x, password: QZ}"]
)
def test_a_password_with_no_user_is_reported(text, caplog):
    loaded(text)
    assert "is not used without" in caplog.text


def test_every_key_that_sounds_secret_is_guarded():
    names = {
        name for name in unquoted_secrets.key_names() if re.search("(password|token|dsn)$", name)
    }
    assert names == set(unquoted_secrets.SECRETS)


@pytest.mark.parametrize(
    "dsn",
    [
        "postgresql://me:123/QZ@127.0.0.1/metrics",
        "postgresql://me:Q@Z/XJ@127.0.0.1/metrics",
        "host=127.0.0.1;password=QZ",
        "user=me,password=QZ",
        "dbname=postgresql://me:QZ@127.0.0.1/metrics",
        "postgresql://me:Q%ffZ@127.0.0.1/metrics",
    ],
)
def test_a_dsn_whose_password_would_reach_the_log_is_refused(dsn):
    with pytest.raises(ConfigError, match="dsn") as raised:
        Monster(*from_mapping({"outputs": [{"type": "monster", "dsn": dsn}]}).outputs)
    assert not MARKED.search(str(raised.value))
