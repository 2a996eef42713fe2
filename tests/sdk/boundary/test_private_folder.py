import gc
from pathlib import Path


async def test_the_private_folder_goes_with_its_runner_and_nothing_warns(runner, recwarn):
    commands = runner()
    folder = Path((await commands.run("echo $HOME"))["stdout"].strip())
    assert folder.is_dir()
    del commands
    gc.collect()
    assert not folder.exists()
    assert [each for each in recwarn if folder.name in str(each.message)] == []
