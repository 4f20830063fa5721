import re
from collections import Counter

from slurm_collectors import schemas

NATIVE = [metric.measurement for metric in schemas.load("native").metrics]


def test_flattened_names_are_unique():
    names = Counter(f"{each.name}_{field}" for each in NATIVE for field in each.fields)
    assert [name for name, count in names.items() if count > 1] == []
    assert all(re.fullmatch("slurm_[a-z0-9_]+", name) for name in names)


def test_no_tag_shares_a_name_with_a_field():
    assert [each.name for each in NATIVE if each.fields.keys() & {"cluster", *each.tags}] == []
