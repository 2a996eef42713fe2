from tests.support.apps import write_files
from tests.support.console import open_screen, turn
from tests.support.sandboxed_app import needs_bubblewrap, sandboxed


@needs_bubblewrap
async def test_going_back_says_that_the_files_do_not_go_back(chat_app, serve_app):
    write_files(chat_app.root, sandboxed())
    async with serve_app() as target, open_screen(target, size=(80, 24)) as screen:
        await turn(screen.model, "one")
        await screen.press("alt+r")
        await screen.see("Go back to turn 1 of 1", "the sandbox's files as they are now")
