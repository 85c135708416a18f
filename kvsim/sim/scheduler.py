"""A serving engine after vLLM's scheduler: continuous batching, chunked prefill, preemption.

Between two events the batch does not change and each step is longer than the last by a constant,
so a whole stretch of decode steps, or of one prompt's chunks, costs one event.
"""

from collections import deque
from functools import cache
from math import inf

from kvsim.cache.manager import CacheManager
from kvsim.sim.decoding import Decoders, Stretch
from kvsim.sim.jobs import Job
from kvsim.sim.setup import Setup
from kvsim.sim.worker import Driver, Worker


class Scheduler(Worker):
    """It reads no clock. Its driver calls `boundary` at the time that it last returned."""

    def __init__(self, manager: CacheManager, driver: Driver, setup: Setup) -> None:
        super().__init__(manager, driver)
        assert setup.step_time
        self._book = setup.book
        self._step_time = step_time = setup.step_time
        self._decode_s = cache(lambda count: step_time.step_s(count, count, 0, 0))
        self._max_batch_tokens = setup.max_batch_tokens
        self._max_sequences = min(setup.max_sequences, setup.max_batch_tokens)
        self._loads_if_sooner = setup.loads_if_sooner
        self._overlaps_loads = setup.overlaps_loads
        self._vram = manager.cache.vram
        self._idle = True  # whether no boundary is due
        self._waiting: deque[Job] = deque()
        self._running: dict[Job, None] = {}  # in order of admission
        self._prefilling: deque[Job] = deque()
        self._ending_prefill: deque[Job] = deque()  # their last chunks are in the current step
        self._decoders = Decoders(self._vram)
        self._stretch = Stretch()
        self._unsettled_s = inf  # when the first step ends whose pages the cache has not seen

    def submit(self, job: Job, now_s: float) -> float | None:
        self.load_tokens += job.request.prompt_tokens
        if self._book[job.request.model].parameters.visibility == "arrival":
            job.visible_tokens = self.would_read(job.request, now_s)
        self._waiting.append(job)
        return self._interrupt(now_s) if len(self._waiting) == 1 else None

    def loaded(self, job: Job, now_s: float) -> float | None:
        """Its reads from lower tiers have arrived. Returns as `submit` does."""
        self.catch_up(now_s)
        self.manager.loaded(job.lease)
        job.loading = False
        boundary_s = self._interrupt(now_s)
        self._prefilling.append(job)
        self.manager.tend(now_s)
        return boundary_s

    def catch_up(self, now_s: float) -> None:
        """Take the pages that decoding has needed so far."""
        if now_s >= self._unsettled_s:
            stretch = self._stretch
            steps = stretch.steps_ended(now_s)
            self._decoders.advance_to(stretch.first + steps)
            self._unsettled_s = stretch.end_s(steps + 1) if steps < stretch.steps else inf

    def prefill_s(self, cached_tokens: int, tokens: int) -> float:
        return self._step_time.prefill_s(cached_tokens, tokens, self._max_batch_tokens)

    def check_invariants(self) -> None:
        """What holds between any two events."""
        self._decoders.check_invariants()
        running, pages = self._running, self._vram.pages
        contexts = {j: j.context_offset + self._decoders.step for *_, j in self._decoders.finishes}
        loading = [job for job in running if job.loading]
        states = [*loading, *self._prefilling, *self._ending_prefill, *contexts]
        assert len(states) == len(running) <= self._max_sequences and set(states) == set(running)
        assert self.load_tokens == sum(j.request.prompt_tokens for j in (*running, *self._waiting))
        assert self._vram.reserved_pages == sum(
            pages(contexts.get(j, j.prefill_tokens)) - pages(j.lease.pinned_tokens) for j in running
        )
        if (
            contexts
            and (settled := self._decoders.step - self._stretch.first) < self._stretch.steps
        ):
            assert self._unsettled_s == self._stretch.end_s(settled + 1)
        assert not self._idle or (len(loading) == len(running) and (loading or not self._waiting))

    # A step boundary
    def _interrupt(self, now_s: float) -> float | None:
        """End the stretch at the next step boundary, because there is new work."""
        stretch = self._stretch
        if self._idle:
            self._idle = False
            return now_s
        if stretch.steps > 1 and not self._prefilling:
            steps = stretch.steps_ended(now_s)
            if not steps or stretch.end_s(steps) < now_s:
                steps += 1
            if steps < stretch.steps:
                stretch.steps = steps
                return stretch.end_s(steps)
        return None

    def boundary(self, now_s: float) -> float | None:
        """End a stretch and start the next. Return when that ends, or None with nothing to do."""
        decoders, stretch, vram = self._decoders, self._stretch, self._vram
        self._unsettled_s = inf
        if decoders.count:
            decoders.advance_to(step := stretch.first + stretch.steps)
            while decoders.count and decoders.finishes[0][0] == step:
                job, context_tokens = decoders.pop()
                self._finish(job, context_tokens, now_s)
        while self._ending_prefill:
            self._end_prefill(self._ending_prefill.popleft(), now_s)
        while vram.free_pages < decoders.count and vram.free_pages < decoders.next_pages():
            self._preempt(now_s)
        if self._prefilling or (self._waiting and self._admit(now_s)):
            steps, first_s, slope_s = self._fill_step(now_s)
        elif count := decoders.count:
            token_s = self._step_time.context_token_s
            first_s = self._decode_s(count) + token_s * decoders.context_tokens
            steps, slope_s = decoders.steady_steps(), token_s * count
        else:
            steps = 0
        stretch.steps = steps
        # A reply that is kept can take a page more than its request had.
        if vram.ages or vram.used_pages + vram.reserved_pages > vram.capacity_pages:
            self.manager.tend(now_s)
        if not steps:
            self._idle = True
            return None
        stretch.first, stretch.start_s = decoders.step, now_s
        stretch.first_step_s, stretch.slope_s = first_s, slope_s
        self._unsettled_s = end_s = now_s + first_s
        return end_s if steps == 1 else stretch.end_s(steps)

    def _fill_step(self, now_s: float) -> tuple[int, float, float]:
        """Decodes first, then prefills under way, then the queue, in order.

        Return how many such steps follow, the first one's time, and what each adds to that.
        """
        decoders, prefilling, batch = self._decoders, self._prefilling, self._max_batch_tokens
        sequences = decoders.count
        room, pairs = batch - sequences, 0.0
        while True:
            job = prefilling[0]
            past = job.computed_tokens
            if (chunk := job.prefill_tokens - past) > room:
                chunk = room
            room -= chunk
            sequences += 1
            pairs += chunk * (past + chunk / 2)
            if job.prefill_start_s is None:
                job.prefill_start_s = now_s
            job.computed_tokens = past = past + chunk
            if past == job.prefill_tokens:
                self._ending_prefill.append(prefilling.popleft())
                if job.lease.rules.parameters.visibility == "scheduled":
                    self.manager.publish(job.lease, now_s)
            if not room or not (prefilling or (self._waiting and self._admit(now_s))):
                break
        context_tokens = decoders.context_tokens
        first_s = self._step_time.step_s(batch - room, sequences, context_tokens, pairs)
        steps, slope_s = 1, 0.0
        if job.prefill_tokens - past > chunk and sequences == decoders.count + 1:
            # One prompt fills this step and the next ones, up to its last chunk.
            steps += (job.prefill_tokens - past - 1) // chunk
            if decoders.count:
                steps = min(steps, decoders.steady_steps())
            job.computed_tokens += (steps - 1) * chunk
            slope_s = self._step_time.slope_s(decoders.count, chunk)
        return steps, first_s, slope_s

    # A request's life

    def _admit(self, now_s: float) -> bool:
        """Admit from the queue until a request is ready for prefill, and say whether one is."""
        waiting, manager, vram = self._waiting, self.manager, self._vram
        while waiting and len(self._running) < self._max_sequences:
            job = waiting[0]
            tokens = job.prefill_tokens
            # No decode grows by more than a page, which spares most requests the exact count.
            roomy = tokens <= (vram.free_pages - self._decoders.count) * vram.page_tokens
            if not (roomy or manager.fits(job.request, tokens, self._decoders.next_pages())):
                break
            waiting.popleft()
            visible, cause = None if job.usage else job.visible_tokens, "in_flight"
            if self._loads_if_sooner and (held := self._sooner_computed(job, visible, now_s)) >= 0:
                visible, cause = held, "recomputed"
            job.lease = lease = manager.admit(job.request, tokens, now_s, visible, cause)
            job.usage = job.usage or lease
            cached = lease.read_tokens
            if job.parked:
                cached = max(cached, vram.depth(job.parked))
            vram.trim()
            # Even a full hit computes one token, to sample from.
            job.computed_tokens = cached - 1 if cached == tokens and cached else cached
            self._running[job] = None
            if not lease.loads:
                self._prefilling.append(job)
                return True
            job.loading = True
            ready_s = manager.load(lease, now_s)
            if self._overlaps_loads:
                # Layers arrive as they are needed, so the prefill may end when the load does.
                ready_s = max(now_s, ready_s - self.prefill_s(cached, tokens))
            self._driver.resume(job, ready_s)
        return False

    def _sooner_computed(self, job: Job, visible: int | None, now_s: float) -> int:
        """What VRAM has of a hit, if computing the rest would beat loading it; or else -1."""
        path, read = job.request.path, self.manager.would_read(job.request, now_s)
        read, held = min(read, read if visible is None else visible), self._vram.depth(path)
        if read <= held:
            return -1
        cache, tokens = self.manager.cache, job.request.prompt_tokens
        moves = cache.loads(path, held, read)[0]
        load_s = max(self._driver.would_load_s(cache.tiers[m.level], m, now_s) for m in moves)
        rest_s = self.prefill_s(read, tokens)
        loaded_s = max(load_s, rest_s) if self._overlaps_loads else load_s + rest_s
        return held if self.prefill_s(held, tokens) < loaded_s else -1

    def _end_prefill(self, job: Job, now_s: float) -> None:
        """It samples a token, which the first decode step takes in."""
        if not job.lease.published:
            self.manager.publish(job.lease, now_s)
        if job.first_token_s is None:
            job.first_token_s = now_s
        request = job.request
        steps = request.prompt_tokens + request.output_tokens - 1 - job.prefill_tokens
        if steps > 0:
            self._decoders.add(job, steps)
        else:
            self._finish(job, job.prefill_tokens, now_s)

    def _finish(self, job: Job, context_tokens: int, now_s: float) -> None:
        del self._running[job]
        self.manager.finish(job.lease, context_tokens, now_s)
        self.load_tokens -= job.request.prompt_tokens
        self._driver.finished(job, now_s)

    def _preempt(self, now_s: float) -> None:
        """Send the latest admission back to the head of the queue, to be recomputed."""
        job = next(job for job in reversed(self._running) if not job.loading)
        del self._running[job]
        tokens, computed = job.prefill_tokens, job.computed_tokens
        if job in self._prefilling:
            self._prefilling.remove(job)
        else:
            tokens = computed = self._decoders.remove(job)
            job.prefill_tokens = tokens + 1  # with the token that it sampled last
        job.parked = self.manager.preempt(job.lease, tokens, computed, now_s)
        job.preemptions += 1
        self._waiting.appendleft(job)
