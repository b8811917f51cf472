import pytest

from wakeline.console.report.settings import sentence, shown


@pytest.mark.parametrize(
    "folder", ["/home/ann/", "~/ann/", "C:\\Users\\ann\\", "C:/Users/ann/", "\\\\nas\\ann\\", "//nas/ann/"]
)
def test_a_report_shows_only_the_last_part_of_any_systems_path(folder):
    assert shown(f"{folder}a.wav") == "…/a.wav"
    assert sentence(f"left out {folder}a.wav: it is empty") == "left out …/a.wav: it is empty"
