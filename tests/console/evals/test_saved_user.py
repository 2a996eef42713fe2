"""A user's thread, saved as an eval."""

from dataclasses import replace

import pytest

from b4tui.console.evals import eval_results, saving
from b4tui.console.evals.case_user import CLAIMS_LEFT_OUT, is_plain_name
from b4tui.core.evals.eval_files import read_eval
from b4tui.core.text.safe import SECRETS
from tests.console.evals.test_saving import replay, save
from tests.evals.in_process import run_evals
from tests.support.apps import write_files
from tests.support.console import open_screen, turn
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


async def test_the_case_calls_as_the_user_or_a_stand_in(chat_app, serve_app, llm, monkeypatch):
    for module in (saving, eval_results):
        monkeypatch.setattr(module, "run_evals", run_evals)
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
                assert (len(saved.notes), saved.notes[-1]) == (1 + bool(number), CLAIMS_LEFT_OUT)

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
