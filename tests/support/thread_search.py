"""A search of every thread, as the console makes it."""

from b4tui.console.threads.indexed_search import IndexedSearch
from b4tui.console.threads.text_search import find_everywhere


async def found_by(model, text):
    """The excerpts in each thread, by its id, once the index has been written."""
    services = model.services
    await services.on_disk(lambda: None)
    search = IndexedSearch(services.target, services.journal, services.stores, text)
    found = {
        entry.thread.thread_id: [hit.excerpt for hit in hits]
        async for batch in find_everywhere(services, search)
        for entry, hits in batch
    }
    await services.on_disk(lambda: None)
    return found
