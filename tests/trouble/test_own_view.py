"""Where PrivateData cannot be read, rows of the viewer alone prove nothing."""

import pytest

from slurm_collectors.collection.visibility import flag_own_view
from slurm_collectors.model.controller import Share
from slurm_collectors.model.snapshot import ReadResult, Results, SectionStatus


@pytest.mark.parametrize(("user", "is_flagged"), [("annlee", True), ("bob", False)])
def test_the_viewer_is_known_whatever_the_capitals(user, is_flagged):
    shares = ReadResult(SectionStatus(), [Share("lab", user, "", "", 1, *[None] * 6)])
    flag_own_view(Results(shares=shares), "AnnLee")
    assert bool(shares.status.partial) == is_flagged
