"""The cache in the state file, as a process that stays uses it."""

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
