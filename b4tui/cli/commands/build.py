"""`build`: the files that deploy a Python app."""

from __future__ import annotations

import re
import shlex
from pathlib import Path
from typing import Annotated

import typer

from b4tui.cli.commands.check import examine_app
from b4tui.cli.support.options import Cwd, find_target
from b4tui.cli.support.printing import say, warn_findings
from b4tui.core.app.folder import App
from b4tui.core.errors import B4Error

commands = typer.Typer()


@commands.command()
def build(
    cwd: Cwd = None,
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="python or langsmith, in place of build.targets."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Replace your own Dockerfile and .dockerignore.")
    ] = False,
    bundle: Annotated[
        bool, typer.Option("--bundle", help="Ship this copy of b4tui instead of its URL.")
    ] = False,
) -> None:
    """Write a Dockerfile and a LangSmith project for the app."""
    from b4tui.console.building.build_app import build_findings, configured_targets, write_targets
    from b4tui.console.building.build_contents import BuildContents
    from b4tui.core.config.build_targets import PYTHON_TARGETS, target_fault

    found = find_target(cwd)
    app = found.local_app
    for name in set(target or ()) - set(PYTHON_TARGETS):
        why = target_fault(name, app.traits) or "it must be python or langsmith"
        raise typer.BadParameter(why, param_hint="--target")
    if app.traits.lists_graphs and "langsmith" in (target or ()):
        raise B4Error("LangSmith takes this project as it is, so it needs no langsmith target.")
    examined, findings, _ = examine_app(found, preflight=False)
    errors = [finding for finding in findings if finding.level == "error"]
    if errors or examined.description is None:
        warn_findings(errors)
        raise B4Error("Nothing was built, since the app has errors.")
    contents = BuildContents(app, examined.description, bundle)
    if not (targets := target or configured_targets(contents)):
        raise B4Error('build.targets is empty. List "python", "langsmith" or both.')
    warn_findings(findings := list(build_findings(contents, targets)))
    if any(finding.level == "error" for finding in findings):
        raise B4Error(
            "Nothing was built, since the langsmith target cannot serve this app. Pass --target "
            'python, or set build.targets to ["python"].'
        )
    written = write_targets(contents, targets, force=force)
    if dockerfile := written.get("python"):
        _explain_python(app, dockerfile.relative_to(app.root))
    if project := written.get("langsmith"):
        say(f"langsmith: wrote {project.relative_to(app.root)}. To try it:")
        say(f"  cd {shlex.quote(str(project.parent.relative_to(app.root)))} && langgraph dev")


def _explain_python(app: App, dockerfile: Path) -> None:
    image = re.sub(r"[^a-z0-9]+", "-", app.name.lower()).strip("-") or "app"
    in_root = dockerfile.parent == Path()
    if in_root:
        say("python: wrote Dockerfile and .dockerignore. In the app's folder:")
    else:
        say("Your own Dockerfile or .dockerignore was kept. --force replaces both.")
        say(f"python: wrote {dockerfile}. In the app's folder:")
    say(f"  docker build -t {image} {'' if in_root else f'-f {dockerfile} '}.")
    if app.has_users():
        say(f"  docker run --init -p 8000:8000 {image}")
    else:
        say(f"  docker run --init -p 127.0.0.1:8000:8000 {image} --no-auth")
        say("  The app has no src/auth.py, so it serves anyone who can reach that port.")
