import numpy as np
import pytest

from dosevox.study.execution.cache import Cache, Entry, content_key, folder_digests


def test_an_entry_is_computed_once(tmp_path):
    calls = []

    def compute():
        calls.append(1)
        return Entry({"dice": np.float32(0.5)}, {"dose/row": np.arange(3.0)})

    first, second = (Cache(tmp_path).fetch("stage", "key", compute) for _ in range(2))
    assert len(calls) == 1
    assert first.values == second.values == {"dice": 0.5}
    np.testing.assert_array_equal(second.arrays["dose/row"], [0, 1, 2])


@pytest.mark.parametrize("seed", range(40))
def test_a_damaged_entry_is_never_served(tmp_path, seed):
    cache, stored = Cache(tmp_path), Entry({"a": 1}, {"x": np.arange(50.0)})
    cache.store("stage", "key", stored)
    (path,) = (tmp_path / "stage").iterdir()
    content = bytearray(path.read_bytes())
    place = np.random.default_rng(seed).integers(len(content))
    content[place] ^= 0x55
    path.write_bytes(content[:place] if seed % 4 == 0 else content)
    entry = cache.fetch("stage", "key", lambda: stored)
    assert entry.values == {"a": 1}
    np.testing.assert_array_equal(entry.arrays["x"], np.arange(50.0))


def test_files_behind_a_linked_folder_count(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere/heart").write_text("a")
    (tmp_path / "patient").mkdir()
    (tmp_path / "patient/structures").symlink_to(tmp_path / "elsewhere")
    assert list(folder_digests(tmp_path / "patient")) == ["structures/heart"]


def test_keys_follow_content_and_not_times(tmp_path):
    (tmp_path / "ct").write_text("a")
    before = content_key(folder_digests(tmp_path), np.arange(3))
    (tmp_path / "ct").write_text("a")
    assert content_key(folder_digests(tmp_path), np.arange(3)) == before
    assert content_key(folder_digests(tmp_path), np.arange(1, 4)) != before
    (tmp_path / "ct").write_text("b")
    assert content_key(folder_digests(tmp_path), np.arange(3)) != before
