from hypothesis import given, settings
from hypothesis import strategies as st
from xxhash import xxh3_128_digest

from kvsim.cache import stairs
from kvsim.prefix.hashing import HashedPrompt, Hasher
from kvsim.prefix.tree import PrefixTree, shared_depth

seeded = settings(derandomize=True, deadline=None, database=None)


def hashes(*contents):
    prompt = HashedPrompt()
    for content in contents:
        prompt.append(content, 1)
    return prompt.hashes


def test_a_hash_covers_its_parents_hash_and_its_content():
    first = xxh3_128_digest(b"a")
    assert hashes(b"a", b"b") == [first, xxh3_128_digest(first + b"b")]


def test_a_changed_block_renames_itself_and_all_after_it():
    pairs = zip(hashes(b"a", b"b", b"c"), hashes(b"a", b"x", b"c"), strict=True)
    assert [one == other for one, other in pairs] == [True, False, False]


def test_token_pieces_are_aligned_to_the_start_of_the_prompt():
    prompt, hasher = HashedPrompt(), Hasher(4)
    hasher.append_token_ids(prompt, range(6))
    hasher.append_token_ids(prompt, range(7))
    assert prompt.ends == [4, 6, 8, 12, 13]
    assert len(set(prompt.hashes)) == 5


@seeded
@given(st.lists(st.tuples(st.integers(1, 200), st.integers(1, 60)), min_size=2, max_size=6))
def test_a_piece_of_text_ends_at_the_same_token_in_every_prompt(blocks):
    hasher, ends = Hasher(16), {}
    for characters, tokens in blocks:
        prompt = HashedPrompt()
        hasher.append_text(prompt, b"user", "x" * characters, tokens)
        assert prompt.ends == sorted(set(prompt.ends))
        assert prompt.tokens == tokens
        for name, end in zip(prompt.hashes, prompt.ends, strict=True):
            assert ends.setdefault(name, end) == end


@seeded
@given(st.lists(st.tuples(st.booleans(), st.lists(st.integers(0, 2), max_size=8)), max_size=12))
def test_paths_share_exactly_the_common_prefix_in_any_order(prompts):
    tree = PrefixTree()
    paths = [tree.intern(scope, keys, range(3, 99, 3), 3 * len(keys)) for scope, keys in prompts]
    for (scope, keys), path in zip(prompts, paths, strict=True):
        for (other_scope, other_keys), other_path in zip(prompts, paths, strict=True):
            common = sum(keys[:n] == other_keys[:n] for n in range(1, len(keys) + 1))
            assert shared_depth(path, other_path) == 3 * common * (scope == other_scope)


@seeded
@given(st.lists(st.tuples(st.integers(1, 6), st.integers(1, 8)), min_size=1))
def test_a_staircase_is_the_highest_value_at_each_depth(steps):
    staircase = []
    for step in steps:
        stairs.lift(staircase, step)
    for value in range(1, 7):
        assert stairs.reach(staircase, value) == max((e for v, e in steps if v >= value), default=0)
    assert len({v for v, _ in staircase}) == len({e for _, e in staircase}) == len(staircase)
