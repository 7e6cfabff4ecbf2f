# cython: boundscheck=False, wraparound=False, nonecheck=False
"""The blocks of a caching resource.

A block is shelved under the stream whose order its free would have had. That stream can take it again at
once. Any other can take it once the first is seen to be idle.

A finalizer may interrupt any of this, so it waits for no lock: a block belongs to whoever popped it. The
GIL makes `_pop` and `_push` atomic, since neither has a call between its reads and its writes.
"""

from __future__ import annotations

from _thread import RLock

from corecuda.api.buffer import Buffer
from corecuda.api.lane import Lane
from corecuda.api.memory.shortage import CACHES
from corecuda.api.memory.stream_ordered import StreamOrderedResource
from corecuda.api.reporting import roll_back
from corecuda.api.resource import FREE_THREADED, Resource
from corecuda.api.runtime import ContextState

# Sizes are rounded up to 512 bytes, and from 8 KiB to one of 8 steps in each doubling.
_FINEST = 9
_STEPS = 8
_MOST_SHELVES = 64
_RECENT = 256
_FREE_THREADED = FREE_THREADED
_lock = RLock()


def class_of(size: int) -> int:
    units = (size - 1) >> _FINEST
    index = 0
    while units >> 4:
        units >>= 1
        index += _STEPS
    return index + units


def size_of(index: int) -> int:
    doublings = (index >> 3) - 1 if index >= _STEPS else 0
    units = index - doublings * _STEPS + 1
    return units << (_FINEST + doublings)


class Block:
    """Memory of the size of its class. Its pointer is 0 once it has left the cache."""

    def __init__(self, pointer: int, index: int) -> None:
        self.pointer = pointer
        self.index = index
        self.size = size_of(index)
        self.is_shelved = False


class Bin:
    """A stack of blocks. A plain list would be reallocated each time that it emptied."""

    def __init__(self) -> None:
        self.slots: list[Block | None] = []
        self.count = 0
        self.capacity = 0


class Shelf:
    """One stream's blocks, by class."""

    def __init__(self, lane: Lane, classes: int) -> None:
        self.lane = lane
        self.bins = [Bin() for _ in range(classes)]
        self.is_retired = False


class Stock:
    """It does not refer to its resource, so dropping that can close it."""

    def __init__(self, upstream: StreamOrderedResource, bound: int) -> None:
        self.upstream = upstream
        self.source: Resource | None = upstream._source
        self.device = upstream._ordinal
        self.bound = bound
        self.held = 0
        self.shelves: dict[Lane, Shelf] = {}
        #: Each block that may be shelved, whether it is in use or not.
        self.blocks: dict[int, Block] = {}
        # Short cuts past those two dicts.
        self.last_shelf: Shelf | None = None
        self.recent: list[Block | None] = [None] * _RECENT

    def shelf_of(self, lane: Lane) -> Shelf | None:
        shelf = self.last_shelf
        if shelf is None or shelf.lane is not lane or shelf.is_retired:
            shelf = self.shelves.get(lane)
            self.last_shelf = shelf
        return shelf

    def block_at(self, pointer: int) -> Block | None:
        block = self.recent[(pointer >> _FINEST) & (_RECENT - 1)]
        return block if block is not None and block.pointer == pointer else self.blocks.get(pointer)

    def pop(self, shelf: Shelf, index: int) -> Block | None:
        return self._under_lock(shelf.bins[index], None) if _FREE_THREADED else self._pop(shelf.bins[index])

    def _pop(self, stack: Bin) -> Block | None:
        if not stack.count:
            return None
        stack.count -= 1
        block: Block = stack.slots[stack.count]  # type: ignore[assignment]
        block.is_shelved = False
        self.held -= block.size
        self.recent[(block.pointer >> _FINEST) & (_RECENT - 1)] = block
        return block

    def push(self, block: Block, lane: Lane) -> bool:
        """Shelves a block, if its stream has a shelf and there is room."""
        if block.is_shelved:
            raise RuntimeError(f"the block {block.pointer:#x} was freed twice: give it to one owner only")
        shelf = self.shelf_of(lane)
        if shelf is None or block.size > self.bound:
            return False
        stack = shelf.bins[block.index]
        if (self._under_lock(stack, block) if _FREE_THREADED else self._push(stack, block)) is None:
            return False
        if shelf.is_retired:
            self.empty(shelf, 0)
        return True

    def _push(self, stack: Bin, block: Block) -> Block | None:
        while stack.count >= stack.capacity:
            stack.slots.append(None)
            stack.capacity += 1
        if self.held + block.size > self.bound:
            return None
        block.is_shelved = True
        stack.slots[stack.count] = block
        stack.count += 1
        self.held += block.size
        return block

    def _under_lock(self, stack: Bin, pushed: Block | None) -> Block | None:
        with _lock:
            return self._pop(stack) if pushed is None else self._push(stack, pushed)

    def find(self, lane: Lane, index: int) -> Block | None:
        """A block that `lane` may use now."""
        shelf = self.open_shelf(lane)
        block = None if shelf is None else self.pop(shelf, index)
        return block if block is not None or not self.held else self._borrow(lane._context, index)

    def _borrow(self, context: ContextState, index: int) -> Block | None:
        """A block of an idle stream. It is taken before the stream is asked, so the answer covers it."""
        for shelf in self.shelves.copy().values():
            block = self.pop(shelf, index) if shelf.lane._context is context and self.bound else None
            if block is not None:
                try:
                    if shelf.lane.is_idle():
                        return block
                except BaseException as error:
                    roll_back(error, self.put_back, block, shelf.lane)
                    raise
                self.put_back(block, shelf.lane)
        return None

    def put_back(self, block: Block, lane: Lane) -> None:
        if not self.push(block, lane):
            self.evict(block, lane)

    def make_room(self, block: Block, lane: Lane) -> None:
        """Shelves a block that `push` would not take."""
        try:
            # Making room for many frees at once keeps the cost of one flat.
            if self.held + block.size > self.bound:
                self.trim(max(min(self.bound // 2, self.bound - block.size), 0))
            self.open_shelf(lane)
        except BaseException as error:
            roll_back(error, self.put_back, block, lane)
            raise
        self.put_back(block, lane)

    def open_shelf(self, lane: Lane) -> Shelf | None:
        shelf, bound = self.shelf_of(lane), self.bound
        if shelf is not None or not bound or lane._context.device != self.device:
            return shelf
        if len(self.shelves) >= _MOST_SHELVES:
            for old in list(self.shelves.copy().values())[: _MOST_SHELVES // 2]:
                self.retire(old)
        return self.shelves.setdefault(lane, Shelf(lane, class_of(bound) + 1))

    def retire(self, shelf: Shelf) -> None:
        shelf.is_retired = True
        try:
            self.empty(shelf, 0)
        except BaseException:
            shelf.is_retired = False
            raise
        removed = self.shelves.pop(shelf.lane, shelf)
        self.last_shelf = None
        if removed is not shelf:  # Another thread retired this one first, and has opened a new one.
            self.retire(removed)

    def empty(self, shelf: Shelf, keep: int) -> None:
        """Evicts a shelf's blocks, the largest first, until the cache holds at most `keep` bytes."""
        for index in reversed(range(len(shelf.bins))):
            while self.held > keep:
                block = self.pop(shelf, index)
                if block is None:
                    break
                self.evict(block, shelf.lane)

    def evict(self, block: Block, lane: Lane) -> None:
        pointer = block.pointer
        self.forget(pointer)
        self.send_back(pointer, block.size, lane)

    def forget(self, pointer: int) -> None:
        block = self.blocks.pop(pointer, None)
        if block is not None:
            block.pointer = 0

    def send_back(self, pointer: int, size: int, lane: Lane) -> None:
        """Frees memory as a Buffer, which knows what to do if the stream is gone, borrowed or captured."""
        buffer = Buffer.__new__(Buffer)
        buffer._init(lane._runtime, lane._context, pointer, size)
        if self.source is not None and self.source._pin():
            buffer._parent = self.source
        self.upstream._entrust(buffer, lane)
        buffer._close()

    def trim(self, keep: int) -> None:
        for shelf in self.shelves.copy().values():
            if keep:
                self.empty(shelf, keep)
            else:
                self.retire(shelf)

    def flush(self) -> None:
        """Empties the cache for a caller that has another error to raise, or none to raise one to."""
        while True:
            before = self.held
            try:
                self.trim(0)
            except Exception as error:
                self.upstream._runtime.report(error, "Flushing a CachingMemoryResource")
                if self.held < before:
                    continue
            return

    def open(self) -> None:
        runtime = self.upstream._runtime
        runtime.extras.setdefault(CACHES, set()).add(self)
        runtime.trimmers.append(self.flush)

    def close(self, _: int) -> None:
        runtime = self.upstream._runtime
        self.bound = 0
        runtime.extras[CACHES].discard(self)
        runtime.trimmers.remove(self.flush)
        try:
            self.trim(0)
        except BaseException:
            self.flush()
            raise
