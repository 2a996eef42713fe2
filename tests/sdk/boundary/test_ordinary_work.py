"""What people ask an agent to run still runs confined, on old kernels too."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PYTHON = shlex.quote(sys.executable)
PARALLEL = """
import asyncio, multiprocessing, tempfile

async def echo():
    child = await asyncio.create_subprocess_exec("sleep", "100")
    child.terminate()
    return await child.wait()

if __name__ == "__main__":
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        print(pool.map(abs, [-1]), asyncio.run(echo()), tempfile.TemporaryFile().write(b"ab"))
"""
WORK = {
    "bash": (
        "cat <(echo a) <<< b; echo b > /dev/stdout; echo c > f; : > f; echo d >> f; chmod +x f;"
        "mkdir d; mv f d; tar cf t d; rm -r d; tar xpf t; cp -a d e; test -x e/f && cat e/f;"
        "timeout 0.01 sleep 9; echo $?; set -m; sleep 9 & kill %1; wait $!; echo $?;"
        "mktemp > /dev/null",
        "a\nb\nd\n124\n143\n",
    ),
    "python3": (f"{PYTHON} -m venv --without-pip v && v/bin/python parallel.py", "[1] -15 2\n"),
    "git": (
        "git init -q r && cd r && echo a > a && git add a && git commit -qm one"
        " && git log --format='%an <%ae>'",
        'Ada "A" Lovelace <ada@example.com>\n',
    ),
    "node": (
        'node -p \'process.memoryUsage().rss > 0 && child_process.execSync("echo hi") + ""\'',
        "hi\n\n",
    ),
    "cc": ("echo 'int main() { return 7; }' > m.c && make -s m; ./m; echo $?", "7\n"),
}


@pytest.mark.parametrize("abi", [1, None], indirect=True)
@pytest.mark.parametrize("program", WORK)
async def test_it_runs_confined(app, runner, abi, program):
    if not shutil.which(program) or (program == "cc" and not shutil.which("make")):
        pytest.skip(f"needs {program}")
    identity = '[user]\nname = "Ada \\"A\\" Lovelace"\nemail = ada@example.com\n'
    (Path.home() / ".gitconfig").write_text(identity)
    (app.workspace / "parallel.py").write_text(PARALLEL)
    line, expected = WORK[program]
    result = await runner().run(line)
    assert (result["stdout"], result["exitCode"]) == (expected, 0), result["stderr"]
    assert "boundary" not in result["stderr"]


async def test_toolchains_in_the_home_folder_load_and_its_secrets_do_not(runner, monkeypatch):
    home = Path.home()
    nvm = ".nvm/versions/node/v22"
    loads = {
        ".pyenv/shims/one": ".pyenv/libexec/pyenv-exec",
        f"{nvm}/bin/two": f"{nvm}/lib/node_modules/npm",
        ".local/bin/three": ".local/lib/site-packages/module",
    }
    secrets = [".local/share/keyrings/login", ".cargo/credentials.toml", ".ssh/id", "lib/notes"]
    files = {name: f"#!/bin/sh\ncat {home / part}\n" for name, part in loads.items()}
    files |= dict.fromkeys(loads.values(), "loaded\n") | dict.fromkeys(secrets, "secret\n")
    for name, text in (files | {".cargo/bin/cargo": "", "bin/own": ""}).items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
        (home / name).chmod(0o755)
    for folder in (*(Path(name).parent for name in loads), ".cargo/bin", "bin", "."):
        monkeypatch.setenv("PATH", str(home / folder), prepend=os.pathsep)

    result = await runner().run(f"one; two; three; cd {home}; cat {' '.join(secrets)}")

    assert result["stdout"] == "loaded\n" * 3


async def test_the_apps_own_virtualenv_runs_and_the_rest_of_the_app_is_closed(
    app, runner, monkeypatch
):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", app.root / ".venv"], check=True)
    monkeypatch.setenv("PATH", str(app.root / ".venv/bin"), prepend=os.pathsep)
    result = await runner().run("python -c 'import sys; print(sys.prefix)'; cat ../.env")
    assert result["stdout"] == f"{app.root}/.venv\n"
