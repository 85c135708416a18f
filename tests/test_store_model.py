"""The store against a dictionary of prefixes and their last uses."""

import shutil
import tempfile

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    rule,
    run_state_machine_as_test,
)

from tests.kv import PAGE, Clock, get, open_store, put

PROMPTS = st.builds(
    lambda pages, extra: [token for token in pages for _ in range(PAGE)] + [9] * extra,
    st.lists(st.integers(0, 1), max_size=5),
    st.integers(0, PAGE - 1),
)
WORKSPACES = st.sampled_from(["", "", "b"])


class Store(RuleBasedStateMachine):
    """With room on the SSD it forgets only what expires. Without, it may forget anything."""

    def __init__(self, roomy):
        super().__init__()
        self.roomy, self.clock, self.last_use_s = roomy, Clock(), {}
        self.path, self.store = tempfile.mkdtemp(), None

    @initialize(vram=st.sampled_from([20, 32]), host=st.sampled_from([None, 8, 40]))
    def open(self, vram, host):
        self.sizes = {"vram": vram, "host": host, "ssd": 4096 if self.roomy else 24}
        self.store = open_store(self.path, clock=self.clock, **self.sizes)

    def prefixes(self, ids, workspace):
        return [(workspace, *ids[:end]) for end in range(PAGE, len(ids) + 1, PAGE)]

    @rule(ids=PROMPTS, workspace=WORKSPACES)
    def put(self, ids, workspace):
        assert put(self.store, ids, workspace) == len(ids) // PAGE * PAGE
        self.last_use_s |= dict.fromkeys(self.prefixes(ids, workspace), self.clock.now_s)

    @rule(ids=PROMPTS, workspace=WORKSPACES)
    def get(self, ids, workspace):
        prefixes = self.prefixes(ids, workspace)
        ages_s = [self.clock.now_s - self.last_use_s.get(prefix, 0) for prefix in prefixes]
        alive = PAGE * sum(age_s < 3600 for age_s in ages_s)
        tokens, tier = get(self.store, ids, workspace)
        assert tokens == alive if self.roomy else tokens <= alive
        assert tier != "vram" or ages_s[tokens // PAGE - 1] < 300
        self.last_use_s |= dict.fromkeys(prefixes[: tokens // PAGE], self.clock.now_s)

    @rule(seconds=st.sampled_from([1, 200, 300, 1800]))
    def wait(self, seconds):
        self.clock.now_s += seconds

    @rule(call=st.sampled_from(["flush", "offload"]))
    def spill(self, call):
        getattr(self.store, call)()
        held = self.store.stats()["held_bytes"]
        assert all(held[name] <= self.sizes[name] * 1024 for name in held)
        assert call == "flush" or sum(held.values()) == held["ssd"]

    @rule()
    def restart(self):
        self.store.close()
        self.store = open_store(self.path, clock=self.clock, **self.sizes)
        assert self.store.stats()["corrupt_blocks"] == 0

    @invariant()
    def bytes_follow_the_tiers(self):
        self.store.stats()
        with self.store._lock:
            self.store._storage.check_invariants()

    def teardown(self):
        if self.store:
            self.store.close()
        shutil.rmtree(self.path)


@pytest.mark.parametrize("roomy", [True, False])
def test_the_store_agrees_with_a_dictionary(roomy):
    run_state_machine_as_test(
        lambda: Store(roomy),
        settings=settings(max_examples=60, derandomize=True, deadline=None, database=None),
    )
