"""Work that threads do a little before it is needed."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

_BATCHES_AHEAD = 2


def map_ahead[T, R](
    work: Callable[[T], R], batches: Iterable[Iterable[T]], threads: int
) -> Iterator[list[R]]:
    """The results for each batch's items, in order."""
    pool = ThreadPoolExecutor(threads, thread_name_prefix="ahead")
    ahead: deque[list[Future[R]]] = deque()
    try:
        for batch in batches:
            ahead.append([pool.submit(work, item) for item in batch])
            if len(ahead) > _BATCHES_AHEAD:
                yield [future.result() for future in ahead.popleft()]
        while ahead:
            yield [future.result() for future in ahead.popleft()]
    finally:
        pool.shutdown(cancel_futures=True)
