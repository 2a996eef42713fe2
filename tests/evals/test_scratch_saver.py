"""What an eval's saver shares with its caller, and what it copies."""

from langchain_core.messages import HumanMessage
from langgraph.checkpoint.base import empty_checkpoint

from b4tui.runtime.evals.scratch_saver import ScratchSaver
from b4tui.runtime.runners.agent.run_steps import with_fixed_messages

THREAD = {"configurable": {"thread_id": "t", "checkpoint_ns": ""}}


def stored_and_read(config, messages):
    saver, versions = ScratchSaver(), {"messages": 1}
    state = {"channel_values": {"messages": messages}, "channel_versions": versions}
    saver.put(config, empty_checkpoint() | state, {}, versions)
    messages.append(HumanMessage("later"))
    return saver.get_tuple(config).checkpoint["channel_values"]["messages"]


def test_an_agents_messages_are_kept_and_a_graphs_are_copied():
    message = HumanMessage("hello")
    [kept] = stored_and_read(with_fixed_messages(THREAD), [message])
    [copied] = stored_and_read(THREAD, [message])
    assert (kept is message, copied is message, copied) == (True, False, message)
