"""A user's thread, saved as an eval."""

from dataclasses import replace

import pytest

from b4tui.console.evals import eval_results, saving
from b4tui.console.evals.case_user import is_plain_name, is_plain_setting
from b4tui.core.errors import B4Error
from b4tui.core.evals.eval_files import read_eval
from b4tui.core.text.safe import SECRETS
from tests.console.evals.test_saving import replay, save
from tests.evals.in_process import run_evals
from tests.support.apps import write_files
from tests.support.console import open_model, open_screen, turn
from tests.support.runtime import calls

AUTH = """
    from b4tui.sdk import Principal
    def authenticate(request):
        name = request.headers["x-user"]
        return Principal(id=name.replace("bob", "bob@example.com"), token="a-claim")
"""
ORDERS = '''
    from b4tui.sdk import current_run
    def orders() -> bool:
        """Whether the caller has any."""
        return bool(current_run().principal.id)
'''


SHOP = {
    "src/auth.py": """
        from b4tui.sdk import Principal
        def authenticate(request):
            claims = {"role": "admin", "email": "ada@example.com", "token": "open-sesame"}
            return Principal(id=request.headers["x-user"], **claims)
    """,
    "src/thread_access.py": """
        from b4tui.sdk import owned_threads
        fallback = owned_threads(admins_read=lambda principal: True)
    """,
    "src/middleware.py": """
        import os
        from b4tui.sdk import allow
        def handle(request):
            plain = {"shop": request.params.get("shop"), "beta": True}
            given = {"via": request.headers["x-api-key"], "upstream": os.environ["SHOP_SECRET"]}
            given |= {"login_as": ["app", os.environ["DB_PASSWORD"]], "db_as": "hunter2"}
            given["nested"] = [f"as {os.environ['MAIL_SECRET']}"]
            return allow({**plain, **given, "db": {"password": "swordfish"}, "pool": object()})
    """,
    "src/app/[shop]/desk/index.py": "from b4tui.sdk import Agent\nagent = Agent('openai:test')",
    "src/app/[shop]/desk/tools/greet.py": """
        from b4tui.sdk import current_run
        def greet() -> str:
            run = current_run()
            return f"{run.principal.role} of {run.middleware['shop']}"
    """,
}
SHOP_SECRETS = (
    "open-sesame",
    "from-the-header",
    "from-the-env",
    "swordfish",
    "hunter2",
    "lösenord",
)


@pytest.fixture(autouse=True)
def in_process(monkeypatch):
    for module in (saving, eval_results):
        monkeypatch.setattr(module, "run_evals", run_evals)


async def test_the_case_has_the_claims_and_context_that_are_fit_to_commit(
    chat_app, serve_app, llm, monkeypatch
):
    write_files(chat_app.root, SHOP)
    monkeypatch.setenv("SHOP_SECRET", "from-the-env")
    monkeypatch.setenv("MAIL_SECRET", "lösenord")
    monkeypatch.setenv("DB_PASSWORD", "hunter2")  # Too short to be looked for inside a text.
    async with serve_app() as served:
        target = replace(served, headers=("X-User: ada",))
        async with open_model(target) as model:
            for name, value in (("X-User", "ada"), ("X-Api-Key", "from-the-header")):
                await model.connection.change_header(name, value, "")
            client, said = await model.connection.client(), [{"role": "user", "content": "Hi"}]
            id = (await client.create_thread()).thread_id
            llm.queue(calls(("greet", {})))
            async for _ in client.run(
                id, "/[shop]/desk#agent", {"messages": said, "shop": "porto"}
            ):
                pass
            sent = str(await client.caller(id))
            assert [secret for secret in SHOP_SECRETS if secret in sent] == []

            proposal = await saving.propose_eval(model.services, id)
            proposal.tick_to_run(["greet"])
            saved = await saving.save_eval(target, proposal, "plain")
            [case] = read_eval(chat_app, saved.file).cases
            assert case.principal == {"id": "ada", "role": "admin"}
            assert case.middleware == {"shop": "porto", "beta": True}
            assert case.expect.calls[0].result == "admin of porto"
            assert "out principal.email, principal.token, middleware.via," in saved.notes[0]

            proposal.tick_to_keep(["principal.email"])
            assert proposal.principal["email"] == "ada@example.com"
            with pytest.raises(B4Error, match=r"principal\.token may be secret"):
                proposal.tick_to_keep(["principal.token"])

            await model.connection.change_header("X-User", "eve", "")
            proposal = await saving.propose_eval(model.services, id)
            assert (proposal.principal, proposal.caller) == ({"id": "ada"}, {})
            assert "another user's" in proposal.notes[0]
        assert await replay(target) == {"plain": "passed"}


@pytest.mark.parametrize(
    ("key", "value", "is_plain"),
    [
        *(("locale", "en-GB", True), ("scopes", ["orders:read"], True), ("seats", 25, True)),
        *(("familyName", "Lovelace", False), ("pin", 123, False), ("account", 4815162342, False)),
        *(("ref", "a81f3c9e", False), ("team", {"lead": "ada"}, False), ("at", "a@b.pt", False)),
        *((key, "swordfish", False) for key in ("pwd", "pw", "passcode", "salt")),
    ],
)
def test_only_a_plain_setting_starts_ticked(key, value, is_plain):
    assert is_plain_setting(key, value) == is_plain


async def test_the_case_calls_as_the_user_or_a_stand_in(chat_app, serve_app, llm):
    write_files(chat_app.root, {"src/auth.py": AUTH, "src/app/chat/tools/orders.py": ORDERS})
    users = {"ada": "ada", "bob": "user", "hunterhunter": "user"}
    SECRETS.add(["hunterhunter"])
    async with serve_app() as served:
        target = replace(served, headers=("X-User: ada",))
        async with open_screen(target) as screen:
            model = screen.model
            for number, (user, saved_id) in enumerate(users.items()):
                await model.connection.change_header("X-User", user, "")
                model.threads.new()
                llm.queue(calls(("orders", {})))
                await turn(model, "My orders?")
                saved = await save(model, f"case-{number}", "orders")
                assert read_eval(chat_app, saved.file).cases[0].principal == {"id": saved_id}
                assert len(saved.notes) == 1 + bool(number)

                await screen.press("alt+v")
                await screen.see("orders is called")
                boxes = [line for line in screen.lines if "Save the id" in line]
                shown = [("[x]" in line, user in line) for line in boxes]
                assert shown == [[(True, True)], [(False, True)], []][number]
                await screen.press("escape")
        assert list((await replay(target)).values()) == ["passed"] * 3


@pytest.mark.parametrize("id", ["ada.lovelace", "auth0|5f7c", "4815162342", "tok_4f9a8b", "x" * 17])
def test_an_id_that_may_be_personal_or_secret_is_no_plain_name(id):
    assert not is_plain_name(id)
