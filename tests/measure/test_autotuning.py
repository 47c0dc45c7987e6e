import json

import pytest


def choice(row):
    assert "autotune" in row["info"], row["message"]
    return json.loads(row["info"]["autotune"])


def test_the_interpreter_checks_the_first_configuration_and_says_which(project):
    (row,) = (
        project.add_plugins("tuned")
        .sweep("kernel=tuned", "backend=triton", "device=interpret")
        .values()
    )
    assert (row["status"], choice(row)["double"]["BLOCK"]) == ("checked", 256)


@pytest.mark.gpu
def test_a_row_records_the_choice_and_a_kernel_too_large_is_skipped(project):
    rows = project.add_plugins("tuned").sweep("kernel=tuned")
    assert choice(rows["tuned", "triton"])["double"]["BLOCK"] in (256, 512)
    assert choice(rows["tuned", "tilelang"])["twice"]["threads"] in (64, 128)
    assert [row["status"] for row in rows.values()] == ["ok", "ok", "skipped", "ok"]
    assert "shared memory" in rows["tuned", "triton-too-large"]["message"]
