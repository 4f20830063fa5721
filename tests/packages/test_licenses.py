import pytest

from packages.licenses import UnknownLicenseError, bundled_in, expression

BSD = "Classifier: License :: OSI Approved :: BSD License"


def install(site, name, metadata, text="Terms."):
    folder = site / f"{name}-1.0.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n{metadata}\n")
    record = f"{folder.name}/METADATA,,\n"
    if text:
        (folder / "LICENSE").write_text(text)
        record += f"{folder.name}/LICENSE,,\n"
    (folder / "RECORD").write_text(record)


def test_each_way_of_naming_a_licence_is_read(tmp_path):
    install(tmp_path, "a", "License-Expression: Apache-2.0 OR MIT")
    install(tmp_path, "b", "License: GPL2+")
    install(tmp_path, "c", "Classifier: License :: OSI Approved :: MIT License")
    install(tmp_path, "d", BSD, "3. Neither the name of the copyright holder")
    install(tmp_path, "e", "License: MIT")
    expected = "(Apache-2.0 OR MIT) AND GPL-2.0-or-later AND MIT AND BSD-3-Clause"
    assert expression(bundled_in(tmp_path)) == expected


@pytest.mark.parametrize(
    ("metadata", "text"),
    [("License: Ask us", "Terms."), ("", "Terms."), (BSD, "Terms."), ("License: MIT", "")],
)
def test_a_licence_that_is_unclear_or_has_no_text_stops_the_build(tmp_path, metadata, text):
    install(tmp_path, "odd", metadata, text)
    with pytest.raises(UnknownLicenseError, match="odd"):
        bundled_in(tmp_path)
