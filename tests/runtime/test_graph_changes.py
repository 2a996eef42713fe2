"""A graph's thread when the graph changes under a prompt, or a run stops before it begins."""

import asyncio

import pytest

from b4tui.console.transcript.blocks import AnswerBlock, OutputBlock
from b4tui.console.transcript.reducer import Transcript
from b4tui.protocol.decoder import decode_frame
from b4tui.runtime.runners.graph.route_checkpoints import RouteCheckpoints
from tests.runtime.test_graph_routes import AGENT, ROUTE, answer, chat, files, pending, run, sent
from tests.support.runtime import calls, say
from tests.support.waiting import eventually

BOTH = calls(("ship", {"env": "prod"}), ("wipe", {"env": "db"}))
APPROVE, DENY = {"payload": "once"}, {"payload": "deny"}
EDIT = {"payload": "once", "args": {"env": "qa"}}


def asking_about(*names, mode="batched", nested=False):
    outer = "StateGraph(MessagesState).add_node('in', graph).add_edge(START, 'in').compile()"
    return files(f"""
        def wipe(env: str) -> str:
            "Wipe it."
            note(env)
            return "wiped"
        review = HumanInTheLoopMiddleware(dict.fromkeys({names}, True), interrupt_mode={mode!r})
        graph = create_agent(model, [ship, wipe], middleware=[review])
        graph = {outer if nested else "graph"}
    """)


@pytest.mark.parametrize("nested", [False, True])
async def test_an_approval_does_not_move_to_another_call(serve, llm, nested):
    runtime = await serve(asking_about("ship", nested=nested))
    llm.queue(BOTH)
    prompts = (await chat(runtime)).prompts
    runtime = await serve(asking_about("wipe", nested=nested))
    prompts = (await answer(runtime, prompts, APPROVE)).prompts
    assert [prompt["detail"]["toolName"] for prompt in prompts] == ["wipe"]
    assert runtime.file("ran") is None
    assert (await answer(runtime, prompts, DENY)).text == "OK."
    assert (runtime.file("ran"), await pending(runtime)) == ("prod ", [])


@pytest.mark.parametrize(("mode", "entry"), [("batched", DENY), ("per_call", EDIT)])
async def test_an_answer_holds_when_the_graph_no_longer_asks(serve, llm, mode, entry):
    runtime = await serve(asking_about("ship", mode=mode))
    llm.queue(calls(("ship", {"env": "prod"})))
    prompts = (await chat(runtime)).prompts
    runtime = await serve(asking_about("wipe", mode=mode))
    assert "no longer asks about ship" in (await answer(runtime, prompts, entry)).output["error"]
    assert (await chat(runtime)).text == "OK."
    assert runtime.file("ran") is None


@pytest.mark.parametrize("entry", [DENY, EDIT])
async def test_an_answer_holds_when_the_graph_asks_about_another_call(serve, llm, entry):
    runtime = await serve(asking_about("ship"))
    llm.queue(BOTH)
    prompts = (await chat(runtime)).prompts
    runtime = await serve(asking_about("wipe"))
    assert "answers were not used" in (await answer(runtime, prompts, entry)).output["error"]
    assert (await chat(runtime)).text == "OK."
    assert runtime.file("ran") is None


async def test_a_tool_that_asks_for_itself_gets_its_denial(serve, llm):
    runtime = await serve(
        files("""
            def wipe(env: str) -> str:
                "Wipe it."
                asked = {"action_requests": [{"name": "wipe", "args": {"env": env}}]}
                answer = interrupt(asked | {"review_configs": [{"allowed_decisions": ["reject"]}]})
                return answer["decisions"][0]["type"]
            graph = create_agent(model, [wipe])
        """)
    )
    llm.queue(calls(("wipe", {"env": "db"})))
    await answer(runtime, (await chat(runtime)).prompts, DENY)
    assert sent(llm)[-1] == ("tool", "reject")


async def test_a_state_that_cannot_be_saved_gets_advice_that_works(serve):
    code = """
        from langgraph.channels import UntrackedValue
        class State(Log):
            client: HINT
        steps = [("a", lambda s: {"client": object()}), ("b", lambda s: {"log": ["client" in s]})]
        builder = StateGraph(State, output_schema=Log).add_sequence(steps)
        graph = builder.add_edge(START, "a").compile()
    """
    runtime = await serve(files(code.replace("HINT", "object")))
    assert "UntrackedValue" in (await run(runtime, {"log": []})).output["error"]
    runtime = await serve(files(code.replace("HINT", "Annotated[object, UntrackedValue]")))
    assert (await run(runtime, {"log": []})).output["log"][-1] is True


async def test_a_chat_of_plain_dicts_shows_its_answer_and_not_its_whole_state(serve):
    runtime = await serve(
        files("""
            class Chat(TypedDict):
                messages: Annotated[list, operator.add]
            reply = lambda state: {"messages": [{"role": "assistant", "content": "Hello."}]}
            graph = StateGraph(Chat).add_node("reply", reply).add_edge(START, "reply").compile()
        """)
    )
    shown = Transcript(decode_frame(*frame) for frame in await chat(runtime)).blocks
    assert [type(b) for b in shown if isinstance(b, AnswerBlock | OutputBlock)] == [AnswerBlock]


async def test_messages_that_were_stopped_before_the_graph_took_them_are_kept(
    serve, llm, monkeypatch
):
    runtime = await serve(files(AGENT))

    async def stop_in(method, text, when=lambda *args: True):
        original, reached = getattr(RouteCheckpoints, method), []

        async def stall(self, *args, **options):
            if runtime.server.active_runs and when(*args):
                reached.append(True)
                await asyncio.sleep(0.3)
                raise asyncio.CancelledError
            return await original(self, *args, **options)

        with monkeypatch.context() as patch:
            patch.setattr(RouteCheckpoints, method, stall)
            _, reading = runtime.in_background(body=say(text, ROUTE))
            await eventually(lambda: reached)
            await runtime.http.post("/threads/t/cancel")
            await reading

    await stop_in("aget_tuple", "one")
    await stop_in("aput", "two", lambda config, checkpoint, about, _: about["source"] == "loop")
    await stop_in("aget_tuple", "three")
    await chat(runtime, "four")
    await chat(runtime, "five")
    asked = [text for role, text in sent(llm) if role == "user"]
    assert asked == ["one", "two", "three", "four", "five"]
