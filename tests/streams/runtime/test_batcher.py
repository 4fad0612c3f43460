import asyncio
import gc

import pytest

from turnwatch_core.errors import UnavailableError
from turnwatch_streams.runtime.batcher import AppendBatcher


@pytest.mark.anyio
async def test_a_cancelled_caller_leaves_no_unretrieved_error_and_its_items_are_written(caplog):
    batches = []

    async def write(batch):
        batches.append(batch)
        await asyncio.sleep(0.02)
        raise UnavailableError("down")

    batcher = AppendBatcher(write)
    task = asyncio.create_task(batcher.run())
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(batcher.append(["cancelled"]), 0.001)
    with pytest.raises(UnavailableError):
        await batcher.append(["awaited"])
    task.cancel()
    gc.collect()
    assert [item for batch in batches for item in batch] == ["cancelled", "awaited"]
    assert "never retrieved" not in caplog.text
