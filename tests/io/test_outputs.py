import os

import pytest

from dosevox import DosevoxError
from dosevox.io.files import write_text
from dosevox.io.outputs import FileOutput, FolderOutput, files_below


def ours(folder):
    return [name for name in files_below(folder) if (folder / name).read_text().startswith("ours")]


OUTPUT = FolderOutput("demo", ours)


def write(folder, *names, text="ours", output=OUTPUT, inputs=()):
    with output.replacing(folder, inputs) as staging:
        for name in names:
            write_text(staging / name, text)


def content(folder):
    return {
        p.relative_to(folder).as_posix(): p.is_file() and p.read_text() for p in folder.rglob("*")
    }


def test_an_earlier_output_goes_wholly_and_the_users_files_stay(tmp_path):
    write(tmp_path, "a", "sub/b")
    (tmp_path / "notes").write_text("mine")
    write(tmp_path, "a", text="ours 2")
    assert content(tmp_path) == {"a": "ours 2", "notes": "mine"}


def test_nothing_is_written_if_one_file_is_someone_elses(tmp_path):
    write(tmp_path, "a")
    (tmp_path / "b").write_text("mine")
    with pytest.raises(DosevoxError, match="not the result of an earlier dosevox demo"):
        write(tmp_path, "a", "b", text="ours 2")
    assert content(tmp_path) == {"a": "ours", "b": "mine"}


def test_an_input_is_never_replaced_under_any_name(tmp_path):
    write(tmp_path / "out", "a")
    os.link(tmp_path / "out/a", tmp_path / "link")
    with pytest.raises(DosevoxError, match="replace this input"):
        write(tmp_path / "out", "b", inputs=[None, tmp_path / "link"])
    with pytest.raises(DosevoxError, match="replace this input"):
        FileOutput("demo", bool).check(tmp_path / "out/a", [tmp_path / "link"])


@pytest.mark.parametrize("locked", ["a", "sub/b", "z"])
def test_a_file_that_is_open_elsewhere_leaves_the_earlier_output_whole(tmp_path, lock, locked):
    write(tmp_path, "a", "sub/b", "z")
    before = content(tmp_path)
    lock(tmp_path / locked)
    with pytest.raises(DosevoxError, match=f"{locked}: .*close the file"):
        write(tmp_path, "a", "new/c", "z", text="ours 2")
    assert content(tmp_path) == before


def test_a_failed_first_write_leaves_no_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt), OUTPUT.replacing(tmp_path / "out") as staging:
        write_text(staging / "a", "ours")
        raise KeyboardInterrupt
    assert content(tmp_path) == {}


def test_earlier_files_that_cannot_be_put_back_are_not_deleted(tmp_path, monkeypatch):
    write(tmp_path, "a")

    def only_aside(source, target):
        if target.parent == tmp_path:
            raise PermissionError
        target.parent.mkdir(exist_ok=True)
        source.replace(target)

    monkeypatch.setattr("dosevox.io.outputs._move", only_aside)
    with pytest.raises(DosevoxError):
        write(tmp_path, "a", text="ours, and new")
    assert "ours" in content(tmp_path).values()
