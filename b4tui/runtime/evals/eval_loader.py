"""Loading eval files, and writing their recordings back."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import Field

from b4tui.core.app.folder import App
from b4tui.core.errors import AppError, B4Error
from b4tui.core.evals.cases import Case, CasePart, JudgeVerdict, RecordedReply
from b4tui.core.evals.definition import Eval
from b4tui.core.evals.eval_files import (
    read_dataset,
    read_document,
    update_file,
    validated,
    write_file,
)
from b4tui.core.evals.file_names import EVALS_FOLDER, eval_name, slug
from b4tui.core.evals.yaml_text import Place, YamlDocument, dump_yaml
from b4tui.runtime.evals.isolated_app import IsolatedApp
from b4tui.runtime.loading.importer import AppImporter
from b4tui.runtime.loading.route_loader import LoadedRoute


class _Recording(CasePart):
    """The file that holds the replies of a case from Python or from a dataset."""

    replies: list[list[RecordedReply]] = Field(default_factory=list)
    """A list for each turn."""
    verdicts: list[JudgeVerdict] = Field(default_factory=list)


@dataclass(frozen=True)
class LoadedCase:
    case: Case
    file: str
    line: int | None = None
    place: Place | None = None
    """Where it is in the eval's YAML file, if it is there."""
    recording_file: str = ""
    keeps_replies: bool = False
    """Whether its replies are in code or a dataset, which `--record` leaves alone."""

    def fault(self, problem: str) -> AppError:
        return AppError(f'Case "{self.case.name}": {problem}', self.file, self.line)


@dataclass(frozen=True)
class LoadedEval:
    file: str
    definition: Eval
    route: LoadedRoute
    cases: list[LoadedCase] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.definition.name or eval_name(self.file)


def load_eval(isolated: IsolatedApp, file: str) -> LoadedEval:
    """An eval, checked against the app. Raises `AppError`."""
    app = isolated.loaded.app
    if is_data := not file.lower().endswith(".py"):
        document = read_document(app, file)
        definition = validated(Eval, document)
    else:
        document, definition = YamlDocument(file), _imported(app.root / file, file)
    try:
        route = _route(isolated, definition, app.root / file)
    except B4Error as error:
        raise AppError(str(error), file, document.lines.get(("route",))) from error
    cases = [
        LoadedCase(case, file, document.lines.get(place), place if is_data else None)
        for index, case in enumerate(definition.cases)
        for place in [("cases", index)]
    ]
    if definition.dataset:
        dataset = os.path.normpath(Path(file).parent / definition.dataset)
        cases += (LoadedCase(case, dataset) for case in read_dataset(app, dataset))
    if not cases:
        raise AppError("This eval has no cases. Add one to its dataset.", file)
    loaded, names = LoadedEval(file, definition, route), set()
    for number, each in enumerate(cases, 1):
        name, run = each.case.name or f"case {number}", [*definition.run, *each.case.run]
        each = replace(each, case=each.case.model_copy(update={"name": name, "run": run}))
        key = name if each.place else slug(name) or f"case-{number}"
        if key in names:
            raise each.fault("another case has this name. Rename one.")
        names.add(key)
        try:
            isolated.check(route, run, (), each.case.params)
        except B4Error as error:
            raise each.fault(str(error)) from error
        loaded.cases.append(each if each.place else _with_recording(isolated, file, each, key))
    return loaded


def save_recordings(app: App, recorded: Iterable[tuple[LoadedCase, Case]]) -> None:
    """Write each new case's replies, verdicts and final texts where the loaded one has its own."""
    by_file: defaultdict[str, dict[Place, Any]] = defaultdict(dict)
    for loaded, new in recorded:
        replies = [[reply.to_json() for reply in turn.replies] for turn in new.each_turn]
        verdicts = [verdict.to_json() for verdict in new.verdicts]
        if loaded.place is None:
            fields = {"replies": replies, **({"verdicts": verdicts} if verdicts else {})}
            write_file(app, loaded.recording_file, dump_yaml(fields))
            continue
        values = by_file[loaded.file]
        for index, (turn, old) in enumerate(zip(new.each_turn, loaded.case.each_turn, strict=True)):
            place = (*loaded.place, "turns", index) if new.turns else loaded.place
            if replies[index] or old.replies:
                values[*place, "replies"] = replies[index]
            if turn.expect.text != old.expect.text:
                values[*place, "expect", "text"] = turn.expect.text
        if verdicts:
            values[*loaded.place, "verdicts"] = verdicts
    for file, values in by_file.items():
        update_file(app, file, values)


def _imported(path: Path, file: str) -> Eval:
    module = AppImporter.current().import_file(path)
    if not isinstance(definition := getattr(module, "evaluation", None), Eval):
        raise AppError("This file must define `evaluation`, a b4tui.sdk.evals.Eval.", file)
    return definition


def _route(isolated: IsolatedApp, definition: Eval, path: Path) -> LoadedRoute:
    if definition.route:
        return isolated.route(definition.route)
    holders = [folder.parent for folder in path.parents if folder.name == EVALS_FOLDER]
    routes = [each for each in isolated.loaded.routes if each.folder in holders]
    if len(routes) != 1:
        raise B4Error("This file is not in one route's evals/ folder. Name its `route`.")
    return routes[0]


def _with_recording(isolated: IsolatedApp, file: str, loaded: LoadedCase, key: str) -> LoadedCase:
    app, case = isolated.loaded.app, loaded.case
    name = str(Path(file).with_name(f"{eval_name(file)}.{key}.replies.yaml"))
    keeps_replies = any(turn.replies for turn in case.each_turn)
    if (app.root / name).exists():
        recording = validated(_Recording, read_document(app, name))
        case = case.model_copy(update={"verdicts": [*case.verdicts, *recording.verdicts]})
        if not keeps_replies and len(recording.replies) == len(case.each_turn):
            pairs = zip(case.each_turn, recording.replies, strict=True)
            case = case.with_turns(turn.model_copy(update={"replies": new}) for turn, new in pairs)
    return replace(loaded, case=case, recording_file=name, keeps_replies=keeps_replies)
