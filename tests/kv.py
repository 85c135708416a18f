"""Small stores, and KV that can be checked: each token's values follow from all before it."""

import torch

from kvsim.store import KVStore, Layout

PAGE = 4
LAYOUT = Layout("test", layers=2, kv_heads=2, head_dim=64, page_tokens=PAGE)  # 4,096-byte pages


class Clock:
    now_s = 1_000_000.0

    def __call__(self):
        return self.now_s


def kv_for(token_ids, workspace="", layout=LAYOUT):
    """Every bit pattern occurs, NaNs too."""
    state, states = sum(workspace.encode()) + 1, []
    for token in token_ids:
        state = (state * 1_000_003 + token + 1) % (2**31 - 1)
        states.append(state)
    layers, two, heads, tokens, dim = layout.shape(len(token_ids))
    places = torch.arange(1, layers * two * heads * dim + 1).view(layers, two, heads, 1, dim)
    values = (places * 2_654_435_761 * torch.tensor(states).long().view(tokens, 1)) >> 17
    return values.to(layout.bits).view(layout.dtype)


def open_store(path, layout=LAYOUT, vram=64, host=None, ssd=256, device="cpu", **options):
    """Capacities are in tokens."""
    sizes = {
        name: n and f"{n} tokens" for name, n in {"vram": vram, "host": host, "ssd": ssd}.items()
    }
    return KVStore(layout, path=path, device=device, **sizes, **options)


def put(store, token_ids, workspace=""):
    kv = kv_for(token_ids, workspace, store.layout).to(store.device)
    return store.put(token_ids, kv, workspace)


def get(store, token_ids, workspace=""):
    """(tokens, tier) of a hit, which must have every bit right."""
    hit, bits = store.get(token_ids, workspace), store.layout.bits
    expected = kv_for(token_ids[: hit.tokens], workspace, store.layout)
    assert hit.kv.dtype == expected.dtype
    assert torch.equal(hit.kv.cpu().view(bits), expected.view(bits))
    return hit.tokens, hit.tier


def prompt(name, tokens):
    return [name] * tokens
