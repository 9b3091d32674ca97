"""Work arrays that are used again and again, since fresh memory is slow to touch."""

import math
import threading
from typing import Any

from fastsvm.arrays import Array, aligned


class Scratch(threading.local):
    """Each thread has its own arrays. They are freed with the Gram matrix that owns this."""

    def array(self, name: str, shape: tuple[int, ...], dtype: type) -> Array:
        """An aligned, uninitialised array, which this thread's next one of that name overwrites."""
        size = math.prod(shape)
        memory = getattr(self, name, None)
        if memory is None or memory.size < size or memory.dtype != dtype:
            spare = 0 if memory is None else size // 2  # an array that has grown once is likely to grow again
            memory = aligned(size + spare, dtype)
            setattr(self, name, memory)
        return memory[:size].reshape(shape)

    def __reduce__(self) -> tuple[Any, ...]:
        return Scratch, ()  # a copy, as on a cluster's worker, starts empty
