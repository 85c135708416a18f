"""Gives each workspace and model strands of its own, and notes what that keeps apart."""

from array import array
from collections.abc import Hashable
from itertools import count

from kvsim.prefix.tree import SentPrefixes, forget
from kvsim.request_table import RequestTable


def separate_scopes(requests: RequestTable) -> None:
    """Renumber paths that were interned in one tree, and set `foreign_tokens`."""
    if len(requests.values("workspace")) == len(requests.values("model")) == 1:
        return
    strands, foreign, numbers = array("I"), array("I"), count()
    copies: dict[int, dict[Hashable, int]] = {}  # by shared strand and scope
    sent_anywhere, sent_within = SentPrefixes(), SentPrefixes()
    for batch, dead in requests.batches():
        for request in batch:
            path, scope = [], request.scope
            for shared, start, end in request.path:
                by_scope = copies.setdefault(shared, {})
                if (strand := by_scope.get(scope)) is None:
                    strand = by_scope[scope] = next(numbers)
                strands.append(strand)
                path.append((strand, start, end))
            anywhere = sent_anywhere.add(request.path, request.named_tokens)
            within = sent_within.add(tuple(path), request.named_tokens)
            foreign.append(anywhere if anywhere > within else 0)
        sent_within.forget(strand for shared in dead for strand in copies[shared].values())
        sent_anywhere.forget(dead)
        forget(copies, dead)
    requests.set_strands(strands)
    requests.set_column("foreign_tokens", foreign)
