"""The cache in the state file, as a process that stays uses it."""

import contextlib

from slurm_collectors import state
from slurm_collectors.state.cache import StateCache


def test_forget_drops_what_only_the_process_has(tmp_path):
    cache = StateCache(str(tmp_path))
    cache.put("saved", 1)
    cache.save()
    cache.put("saved", 2)
    cache.put("unsaved", 3)
    cache.forget()
    assert cache.stored_keys() == []
    cache.save()
    cache.load()
    assert cache.stored_keys() == ["saved"]
    assert cache.get("saved", int) == 1


def test_what_another_process_has_not_checkpointed_is_read(tmp_path):
    writer, reader = StateCache(str(tmp_path)), StateCache(str(tmp_path))
    writer.put("key", 1)
    writer.save()
    with contextlib.closing(state.connect(str(tmp_path))):
        writer.put("key", 2)
        writer.save()
        reader.load()
    assert reader.get("key", int) == 2


def test_a_file_that_becomes_a_newer_releases_is_noticed(tmp_path):
    cache = StateCache(str(tmp_path))
    cache.put("key", 1)
    cache.save()
    with contextlib.closing(state.connect(str(tmp_path))) as connection:
        connection.execute(f"PRAGMA user_version = {state.FORMAT_VERSION + 1}")
    cache.load()
    assert "newer release" in cache.problem
    assert not cache.save_changes("key", b"changes")


def test_an_abandoned_thread_writes_no_changes(tmp_path):
    cache = StateCache(str(tmp_path))
    cache.put("key", 1)
    cache.save()
    assert cache.save_changes("key", b"in time")
    assert not cache.until(0).save_changes("key", b"late")
    assert cache.load_changes("key") == b"in time"


def test_a_changing_value_is_written_again_into_a_new_state_file(tmp_path):
    cache, other = StateCache(str(tmp_path)), StateCache(str(tmp_path))
    for value in (1, 2):
        cache.put_changing("key", value)
        cache.save()
    (tmp_path / state.FILE_NAME).unlink()
    cache.load()
    cache.put_changing("key", 2)
    cache.save()
    other.load()
    assert other.get_changing("key", int) == 2
