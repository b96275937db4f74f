import pytest

from dosevox import DosevoxError
from dosevox.io.files import write_text
from dosevox.study.folder import claim


def publish(path, key, files):
    with claim(path) as folder:
        for name, text in files.items():
            write_text(folder.staging / name, text)
        folder.publish(key)


def test_a_second_run_replaces_all_of_the_first_and_keeps_the_users_files(tmp_path):
    publish(tmp_path, "first", {"summary.json": "1", "models/tfce.json": "1", "maps/t": "1"})
    (tmp_path / "maps/notes.txt").write_text("mine")
    publish(tmp_path, "second", {"summary.json": "2", "maps/t": "2"})
    assert not (tmp_path / "models").exists()
    assert (tmp_path / "maps/t").read_text() == "2"
    assert (tmp_path / "maps/notes.txt").read_text() == "mine"
    assert "patient ids" in (tmp_path / "README.txt").read_text()


def test_results_are_current_only_while_whole_and_unchanged(tmp_path):
    publish(tmp_path, "run", {"summary.json": "1", "maps/t": "1"})
    with claim(tmp_path) as folder:
        assert folder.holds("run")
        assert not folder.holds("another")
        (tmp_path / "maps/t").write_text("edited")
        assert not folder.holds("run")
        (tmp_path / "maps/t").unlink()
        assert not folder.holds("run")


@pytest.mark.parametrize("name", ["thesis.docx", "summary.json", "manifest.json"])
def test_a_folder_that_is_not_ours_is_left_as_it_is(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(DosevoxError, match="not a results folder"):
        publish(tmp_path, "run", {"summary.json": "1"})
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "{}")]


def test_a_second_run_on_one_folder_is_refused_and_disturbs_nothing(tmp_path):
    with claim(tmp_path) as folder:
        write_text(folder.staging / "summary.json", "1")
        with pytest.raises(DosevoxError, match="Another run"):
            publish(tmp_path, "second", {})
        folder.publish("first")
    assert (tmp_path / "summary.json").read_text() == "1"


def test_a_failed_run_leaves_the_last_results_whole(tmp_path):
    publish(tmp_path, "first", {"summary.json": "1"})
    with pytest.raises(KeyboardInterrupt), claim(tmp_path) as folder:
        write_text(folder.staging / "summary.json", "2")
        raise KeyboardInterrupt
    with claim(tmp_path) as folder:
        assert folder.holds("first")


def test_a_table_that_is_open_in_excel_leaves_the_last_results_whole(tmp_path, lock):
    publish(tmp_path, "first", {"summary.json": "1", "tables/a.csv": "1", "maps/t": "1"})
    lock(tmp_path / "tables/a.csv")
    with pytest.raises(DosevoxError, match=r"a\.csv.*close the file"):
        publish(tmp_path, "second", {"summary.json": "2", "tables/a.csv": "2"})
    with claim(tmp_path) as folder:
        assert folder.holds("first")
