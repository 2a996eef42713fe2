import gc
from pathlib import Path

import pytest


@pytest.mark.filterwarnings("error")
async def test_the_private_folder_goes_with_its_runner_and_nothing_warns(runner):
    commands = runner()
    folder = Path((await commands.run("echo $HOME"))["stdout"].strip())
    assert folder.is_dir()
    del commands
    gc.collect()
    assert not folder.exists()
