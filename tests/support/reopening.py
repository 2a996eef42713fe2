"""A thread as another console would find it."""

from b4tui.console.threads.conversation import Conversation


async def reopened(model):
    """The current thread, loaded anew from the runtime and the journal."""
    conversation = Conversation(model.services, thread_id=model.threads.current.thread_id)
    conversation.load()
    await conversation.wait()
    return conversation
