from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples" / "studies"


def test_a_new_study_is_sound_and_replaces_nothing(cli, tmp_path):
    assert cli("new", tmp_path / "mine").code == 0
    study = tmp_path / "mine" / "study.toml"
    assert cli("run", study.parent, "--check").out == "No mistake was found.\n"
    assert list(study.parent.iterdir()) == [study]
    study.write_text("format = 1\ntitel = 'Mine'")
    assert "was left as it is" in cli("new", study).err
    done = cli("run", study)
    assert done.code == 1 and "titel: there is no such key. Did you mean 'title'?" in done.err


def test_a_missing_study_is_named(cli, tmp_path):
    assert "study.toml" in cli("run", tmp_path).err


@pytest.mark.usefixtures("data_folder")
@pytest.mark.parametrize("name", ["relative_clauses", "husain2014", "frank2015"])
def test_the_examples_are_sound(name, cli):
    assert cli("run", EXAMPLES / f"{name}.toml", "--check").code == 0
