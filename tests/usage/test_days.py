import pytest

from slurm_collectors.config import from_mapping
from slurm_collectors.errors import ConfigError
from slurm_collectors.usage import days


def test_the_hosts_zone(tmp_path, monkeypatch):
    localtime, timezone = tmp_path / "localtime", tmp_path / "timezone"
    monkeypatch.setattr(days, "LOCALTIME", localtime)
    monkeypatch.setattr(days, "TIMEZONE", timezone)
    monkeypatch.delenv("TZ", raising=False)
    assert days.host_zone() == "UTC"
    localtime.write_bytes(b"a copy with no name")
    with pytest.raises(ConfigError, match=r"set usage\.timezone"):
        days.host_zone()
    timezone.write_text("Asia/Tokyo\n")
    assert days.host_zone() == "Asia/Tokyo"
    localtime.unlink()
    localtime.symlink_to("/usr/share/zoneinfo/Europe/Paris")
    assert days.host_zone() == "Europe/Paris"
    monkeypatch.setenv("TZ", ":America/Chicago")
    assert days.host_zone() == "America/Chicago"


@pytest.mark.parametrize(
    ("usage", "message"),
    [
        ({"timezone": "London"}, "timezone: 'London' is not known"),
        ({"timezone": "../../etc/passwd"}, "is not known"),
        ({"timezone": "Europe"}, "is not known"),
        ({"gpu_weights": {"a100": -1}}, "gpu_weights.a100: must be from 0"),
        ({"gpu_weights": {"a100": "209,1"}}, "gpu_weights.a100: '209,1' is not a number"),
        ({"gpu_weights": {"a100": 1, "A100": 2}}, "differ only in case"),
    ],
)
def test_bad_settings(usage, message):
    with pytest.raises(ConfigError, match=message):
        from_mapping({"usage": usage})
