"""`b4tui build`. Running what it writes is in `tests/runtime/test_langsmith.py`."""

import json
import subprocess
import sys
import tomllib
from dataclasses import replace

import pytest

from b4tui.console.building import build_contents
from b4tui.console.building.build_app import build_findings, configured_targets, write_targets
from b4tui.console.building.build_contents import BuildContents
from b4tui.core.app.folder import App
from b4tui.core.config.faults import check_config
from b4tui.core.errors import AppError
from b4tui.core.memory.namespaces import workspace_name
from b4tui.runtime.loading.app_loader import load_app
from b4tui.runtime.loading.describe import describe
from tests.support.apps import write_app, write_files
from tests.support.shipped_app import AGENT, AUTH, SHIPPED, config

SECRET = "s3cret-Value-123"
BOTH = ("python", "langsmith")


@pytest.fixture
def prepare(tmp_path):
    def prepared(files=None):
        app = write_app(tmp_path / "shop", SHIPPED | (files or {}))
        return BuildContents(app, describe(load_app(app)))

    return prepared


def written(contents):
    """All that a build wrote, but for b4tui's own code."""
    root, own = contents.app.root, contents.folder / "b4tui/b4tui"
    files = [*root.glob("*ocker*"), *contents.folder.rglob("*")]
    kept = (file for file in files if file.is_file() and not file.is_relative_to(own))
    return {str(file.relative_to(root)): file.read_text() for file in kept}


def test_the_command_builds_both_targets_and_ships_no_secret_or_state(tmp_path):
    private = ("conf/keys", ".env.prod", "src/.env", "workspace/tool-outputs/a", ".b4/notes")
    files = {
        "b4.config.py": config(env="conf/keys"),
        ".b4/workspace-name": 'first "$name"\n',
        ".b4/permissions.json": '{"version": 1, "allow": {}, "deny": {"bash": ["rm"]}}',
        "requirements.txt": "\ufeffB4tui[mcp]>=0.1\r\ncowsay\r\n",
        "pyproject.toml": '[project]\ndependencies = ["b4tui", "rich>=1; os_name == \'posix\'"]',
    }
    app = write_app(
        tmp_path / "shop", SHIPPED | AUTH | files | dict.fromkeys(private, f"K={SECRET}")
    )
    command = [sys.executable, "-m", "b4tui", "build", "--bundle"]
    done = subprocess.run(command, cwd=app.workspace, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "permissions.json: its rules stay on this machine" in done.stderr

    built = written(BuildContents(app, None))
    assert [name for name, text in built.items() if SECRET in text] == []
    assert 'ENV B4_WORKSPACE_NAME="first \\"\\$name\\""' in built["Dockerfile"]
    assert built[".b4/build/app/.b4/workspace-name"] == 'first "$name"\n'
    assert {"**/.b4", "/conf/keys", "!.b4/build/b4tui"} < set(built[".dockerignore"].splitlines())
    assert built[".b4/build/requirements.txt"] == "cowsay\nrich>=1; os_name == 'posix'\n"
    project = json.loads(built[".b4/build/langgraph.json"])
    assert sorted(project["graphs"]) == ["/count#graph", "/double#workflow", AGENT]
    assert (project["env"], project["auth"]["disable_studio_auth"]) == ("../../conf/keys", True)
    needs = tomllib.loads(built[".b4/build/b4tui/pyproject.toml"])["project"]["dependencies"]
    names = " ".join(needs)
    assert ("psycopg" in names, "pytest" in names, "extra" in names) == (True, False, False)


def test_an_image_keeps_the_name_of_memorys_workspace(prepare, monkeypatch):
    monkeypatch.setenv("B4_WORKSPACE_NAME", "on-the-laptop")
    assert workspace_name(prepare().app) == "on-the-laptop"


def test_routes_outside_a_folder_named_app_keep_their_path(tmp_path):
    files = {name.replace("src/app", "src/routes"): text for name, text in SHIPPED.items()}
    app = write_app(tmp_path / "shop", files | {"b4.config.py": config(appDir="src/routes")})
    contents = BuildContents(app, describe(load_app(app)))
    assert (
        f"WORKDIR {app.root}\n"
        in write_targets(contents, ["python"], force=False)["python"].read_text()
    )
    assert [f.path for f in build_findings(contents, BOTH) if f.level == "error"] == ["appDir"]


@pytest.mark.parametrize("name", ["Dockerfile", ".dockerignore"])
def test_a_file_that_the_user_wrote_or_edited_is_kept(prepare, monkeypatch, name):
    monkeypatch.setattr(build_contents, "own_origin", lambda: {"url": "https://a.example/b.zip"})
    contents = prepare()
    file = contents.app.root / name

    def build(force=False):
        return write_targets(contents, ["python"], force=force)["python"].parent

    assert build() == contents.app.root
    ours = file.read_text()
    file.write_bytes(ours.replace("\n", "\r\n").encode())  # As git may check it out.
    assert build() == contents.app.root
    for theirs in (ours + "customers.csv\n", "customers.csv\n"):
        file.write_text(theirs)
        assert (build(), file.read_text()) == (contents.folder, theirs)
        ignored = (contents.folder / "Dockerfile.dockerignore").read_text()
        assert ("customers.csv" in ignored) == (name == ".dockerignore")
    assert (build(force=True), file.read_text()) == (contents.app.root, ours)
    assert list(contents.folder.iterdir()) == []


GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc123"}}


@pytest.mark.parametrize(
    ("origin", "fetched"),
    [
        (GIT | {"url": "https://a.example/b4tui"}, "git+https://a.example/b4tui@abc123"),
        (GIT | {"url": f"https://me:{SECRET}@a.example/b4tui"}, None),
        (GIT | {"url": "ssh://git@a.example/b4tui"}, None),
        ({"url": f"https://a.example/b4tui.whl?token={SECRET}"}, None),
        ({"url": "file:///gone"}, None),
        ({}, None),
    ],
)
def test_b4tui_comes_from_where_this_copy_did(prepare, monkeypatch, origin, fetched):
    monkeypatch.setattr(build_contents, "own_origin", lambda: origin)
    monkeypatch.setattr(BuildContents, "copy_b4tui", lambda _, to: to.mkdir(parents=True))
    write_targets(contents := prepare(), BOTH, force=False)
    built = written(contents)
    assert SECRET not in json.dumps(built)
    assert (contents.folder / "b4tui").exists() == (not fetched)
    assert (fetched or "/tmp/b4tui") in built["Dockerfile"]
    assert (fetched or "./b4tui") in built[".b4/build/langgraph.json"]
    assert not replace(contents, bundle=True).own_url


@pytest.mark.skipif(sys.platform != "linux", reason="the image has GNU sed")
def test_a_requirement_cannot_replace_b4tui_with_the_one_of_an_index(prepare):
    kept = "b4tui-theme==1\ncowsay\n"
    named = f"\ufeffB4tui[mcp]>=9\r\n b4tui\n{kept}"
    contents = prepare({"requirements.txt": f"{named}-r base.txt\n", "base.txt": named})
    steps = write_targets(contents, ["python"], force=False)["python"].read_text()
    before_install = steps[steps.index("COPY . .") : steps.index("-r requirements.txt")]
    for line in before_install.splitlines():
        if line.startswith("RUN ") and "--mount" not in line:
            subprocess.run(line.removeprefix("RUN "), shell=True, cwd=contents.app.root, check=True)
    assert (contents.app.root / "requirements.txt").read_text() == f"{kept}-r base.txt\n"
    assert (contents.app.root / "base.txt").read_text() == kept


def test_included_requirements_are_shipped_and_checked_like_the_rest(prepare):
    files = {
        "requirements.txt": "-r 'needs/the web.txt'  # the server\ncowsay",
        "needs/the web.txt": "httpx\n--requirement=base.txt",
        "needs/base.txt": "rich\n-r../requirements.txt",
    }
    contents = prepare(files)
    write_targets(contents, BOTH, force=False)
    assert written(contents)[".b4/build/requirements.txt"] == "cowsay\nhttpx\nrich\n"
    (contents.app.root.parent / "outside.txt").write_text("cowsay")
    for line, cause in {
        f"https://{SECRET}@a.example/lib.whl": "credentials",
        "-r missing.txt": "missing.txt, which is not a file",
        "-r ../../outside.txt": "outside.txt, which is not a file",
    }.items():
        write_files(contents.app.root, {"needs/base.txt": line})
        with pytest.raises(AppError, match=rf"needs/base\.txt.*{cause}"):
            list(build_findings(replace(contents), BOTH))


def test_langsmith_refuses_a_requirement_that_is_a_file_of_the_app(prepare):
    local = ["./libs/x", "libs/x.whl", ".[a]", "-e .", "-c pins.txt", "x @ file:///libs/x"]
    local += ["x-1.0+cpu-py3-none-any.whl", "x-1.0.tar.gz"]
    remote = [
        "jaraco.zipper",
        "rich  # see file: a/b",
        "-e git+https://a.example/x#egg=x",
        "--pre",
        "x @ https://a/x",
    ]
    contents = prepare({"requirements.txt": "\n".join(local + remote)})
    refused = [f.message for f in build_findings(contents, BOTH) if f.level == "error"]
    assert [message.split("`")[1] for message in refused] == local
    assert not list(build_findings(contents, ["python"]))


def test_credentials_in_the_apps_requirements_are_refused(prepare):
    contents = prepare()
    for line in (
        f"--index-url https://me:{SECRET}@a.example/simple",
        f"lib @ git+https://{SECRET}@a.example/lib",
        f"https://a.example/lib.whl?sig={SECRET}",
    ):
        write_files(contents.app.root, {"requirements.txt": line})
        with pytest.raises(AppError, match=r"requirements\.txt.*credentials") as raised:
            write_targets(replace(contents), BOTH, force=False)
        assert (SECRET in str(raised.value), written(contents)) == (False, {})
    harmless = ["git+ssh://git@a.example/lib", "-i https://${USER}:${TOKEN}@a.example/simple"]
    write_files(contents.app.root, {"requirements.txt": "\n".join(harmless)})
    assert replace(contents).requirement_lines == harmless


def test_requirements_that_cannot_be_read_are_named(prepare):
    contents = prepare({"requirements.txt/base.txt": "cowsay"})
    with pytest.raises(AppError, match=r"requirements\.txt: Cannot read this file"):
        list(build_findings(contents, BOTH))


def test_langsmith_refuses_by_name_what_it_cannot_enforce(prepare):
    contents = prepare(
        {
            "b4.config.py": "config = {'approvals': {'grants': 'required'}}",
            "src/auth.py": "def authenticate(request): ...",
            "src/middleware.py": "def handle(request): ...",
            "src/thread_access.py": "def fallback(request): ...",
        }
    )
    refused = [f.path for f in build_findings(contents, BOTH) if f.level == "error"]
    hooks = ["src/middleware.py", "src/thread_access.py"]
    assert refused == [*hooks, "approvals.grants", "/count", "memory.store"]
    assert list(build_findings(contents, ["python"])) == []


@pytest.mark.parametrize(
    ("kind", "target", "counterpart"),
    [
        ("python", "node", '"python"'),
        ("python", "hono", "create_app"),
        ("python", "vercel", '"langsmith"'),
        ("node", "python", '"node"'),
    ],
)
def test_a_target_of_the_other_language_names_its_counterpart(kind, target, counterpart):
    [finding] = check_config({"build": {"targets": [target, "langsmith"]}}, kind)
    assert (finding.level, finding.path) == ("error", "build.targets")
    assert counterpart in finding.message


def test_vercels_settings_are_an_error_in_a_python_app():
    [finding] = check_config({"build": {"vercel": {"maxDuration": 60}}}, "python")
    assert (finding.level, finding.path) == ("error", "build.vercel")


def test_a_langgraph_project_gets_an_image_and_keeps_its_own_file(tmp_path):
    project = '{"graphs": {"g": "./g.py:graph"}, "dependencies": [".", "rich"], "env": {"A": "b"}}'
    files = {"langgraph.json": project, "g.py": SHIPPED["src/app/count/index.py"]}
    app = App(write_files(tmp_path, files | {"requirements.txt": "cowsay"}), "langgraph")
    contents = BuildContents(app, describe(load_app(app)))
    write_targets(contents, configured_targets(contents), force=False)
    built = written(contents)
    assert "-r requirements.txt rich\n" in built["Dockerfile"]
    assert "langgraph.json" not in built["Dockerfile"] + built[".dockerignore"]
    assert (app.root / "langgraph.json").read_text() == project
