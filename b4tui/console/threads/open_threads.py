"""The threads of an open console: which are listed, which is on screen, and their drafts."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from weakref import WeakKeyDictionary

from b4tui.console.background.pause import pause
from b4tui.console.background.signals import Signal
from b4tui.console.journal.thread_notes import HISTORY_LENGTH, NEW_THREAD
from b4tui.console.session.services import Services
from b4tui.console.threads.conversation import Conversation
from b4tui.console.threads.forking import fork_point, fork_thread
from b4tui.console.threads.run_input import run_input
from b4tui.console.threads.thread_list import ThreadDirectory, ThreadEntry, under_their_origins
from b4tui.console.threads.visible_threads import VisibleThreads
from b4tui.core.app.routes import Route, find_route
from b4tui.core.errors import B4Error, StoreError
from b4tui.core.text.json_text import JsonObject
from b4tui.core.text.secrets import refuse_masks
from b4tui.core.threads.fork_origin import ForkOrigin

PAGE = 200
DRAFT_DELAY_S = 0.5
KEPT_CONVERSATIONS = 12


class Threads:
    def __init__(self, services: Services, route: str | None = None, usual_route: str = "") -> None:
        self.entries: list[ThreadEntry] = []
        self.is_listed = False
        """Until this is set, an empty list does not mean that there are no threads."""
        self.problem = ""
        """Why the list cannot be read."""
        self.query = ""
        self.history: list[str] = []
        self.moved: Signal[[]] = Signal()
        """An open thread has started, come to rest, or been created."""
        self.written: Signal[[]] = Signal()
        """An open thread's row or title may have changed, so the store is to be read again."""
        self.deleted: Signal[[str]] = Signal()
        self.retried: Signal[[Conversation]] = Signal()
        self.forked: Signal[[Conversation]] = Signal()
        """A fork that was made here is on screen, with any request that it starts with."""
        self.is_forking = False
        self.switched: Signal[[]] = Signal()
        """The console now calls as another identity."""
        self._services = services
        self._visible = VisibleThreads(services.connection)
        self._stored = 0
        """How many threads the store gave, of which an identity may see only some."""
        self._directory = ThreadDirectory(services.target.app, services.journal, services.stores)
        self._wanted_route = route
        self._usual_route = usual_route
        self._limit = PAGE
        self._stale = asyncio.Event()
        self.written.connect(self._stale.set)
        self._draft_timer: asyncio.TimerHandle | None = None
        self._tried: WeakKeyDictionary[Conversation, str] = WeakKeyDictionary()
        self._origins: WeakKeyDictionary[Conversation, ForkOrigin | None] = WeakKeyDictionary()
        """Those of the forks made here, which the list may not have yet."""
        self.opened: list[Conversation] = []
        self.current = self._adopt(Conversation(services, Route.parse(route) if route else None))
        services.connection.changed.connect(self._choose_route)

    @property
    def routes(self) -> tuple[Route, ...]:
        description = self._services.connection.description
        return description.routes if description else ()

    @property
    def running(self) -> set[str]:
        """The threads whose runs we are following."""
        return {c.thread_id for c in self.opened if c.running and c.thread_id}

    def state_of(self, entry: ThreadEntry) -> str:
        """A thread's state, taken from its conversation where that is fresher than the store."""
        opened = self._find(entry.thread.thread_id)
        if opened and opened.running:
            return "running"
        if opened and opened.follower.seen_update >= entry.thread.updated_at:
            waits = opened.staged_answers.requests or opened.transcript.waits_on_client
            return "waiting" if waits else entry.resting_state
        return entry.state

    async def run(self) -> None:
        """Keep the list current, until cancelled."""
        self._services.watch_threads(self._stale)
        self._services.spawn(self._restore_draft(self.current))
        with suppress(StoreError):  # the list will report it
            self.history[:0] = await self._services.on_disk(self._services.journal.history)
        while True:
            self._stale.clear()
            await self._refresh()
            await pause(self._services.rest_s("threads"), unless=self._stale)

    def filter(self, query: str) -> None:
        self.query, self._limit = query, PAGE
        self._stale.set()

    def list_more(self) -> None:
        if self._stored == self._limit:
            self._limit *= 2
            self._stale.set()

    def new(self, route: Route | None = None, parameters: Mapping[str, str] | None = None) -> None:
        """Show the unsaved thread, on the current route unless another is given."""
        unsaved = next((c for c in self.opened if c.thread_id is None and not c.busy), None)
        if unsaved is None:
            self._close_old()
            unsaved = self._adopt(Conversation(self._services))
        unsaved.parameters = self.current.parameters if parameters is None else parameters
        unsaved.new_context = None if route else self.current.context or None
        unsaved.route = route or self.current.route
        self._wanted_route = None
        self._show(unsaved)
        self._choose_route()

    async def call_as(self, identity: str) -> None:
        """Change identity, and show only what the new one may see."""
        if any(c.busy and c.activity != "loading" for c in self.opened):
            raise B4Error("A run is going on as the present identity. Wait for it, or stop it.")
        await self._services.connection.use_identity(identity)
        self.new()
        self.opened = [c for c in self.opened if c is self.current or c.running]
        self.entries, self.is_listed = [], False
        self._visible.forget()
        self._stale.set()
        self.switched.emit()

    def open(self, thread_id: str) -> None:
        self._show(self.conversation(thread_id))
        self._stale.set()

    def conversation(self, thread_id: str) -> Conversation:
        """The thread, loaded in the background if it is not open yet."""
        conversation = self._find(thread_id)
        if conversation is None:
            self._close_old()
            conversation = self._adopt(Conversation(self._services, self.current.route, thread_id))
            self._services.spawn(self._restore_draft(conversation))
        self._tried.pop(conversation, None)
        if not conversation.follower.seen_update:
            conversation.load()
        return conversation

    def send(self, text: str) -> None:
        """Send the text to the current thread. If this raises, the draft is untouched."""
        self.current.enqueue(text)
        if self.history[-1:] != [text]:
            self.history[:] = [*self.history, text][-HISTORY_LENGTH:]
            self._services.record(self._services.journal.add_to_history, text)
        # Only now, so that a kill at any moment leaves the text in one of the two.
        self.set_draft("")
        self.save_draft()

    def retry(self, messages: Sequence[str]) -> None:
        """Send these in turn to a new thread, on the route of the current one."""
        original = self.current
        again = Conversation(self._services, original.route)
        again.parameters, again.retry_of = original.parameters, original.thread_id
        again.new_context = original.context or None
        again.enqueue(*messages)
        again.finished.connect(partial(self._after_retry, again, len(messages)))
        self._show(self._adopt(again))

    async def go_back(self, origin: Conversation, turn: int, text: str | None, model: str) -> None:
        """Fork after `turn` turns, and send `text` there, or else the next turn's own input."""
        assert origin.thread_id is not None
        assert origin.route is not None
        message, given = origin.transcript.turns[turn].text, None
        if text is None:
            # The transcript has the message masked, and without its attachments.
            given = (await fork_point(self._services, origin.thread_id, {"turn": turn}))["input"]
        else:
            refuse_masks(text)
            run_input(origin.route, origin.parameters, text)
        body = {"turn": turn, "model": model or None}
        fork = await self._open_fork(origin, body, text or message, turn + 1)
        if text is None and not fork.busy:
            fork.send(message, given)
        else:
            fork.enqueue(text or message)

    async def fork_step(
        self, origin: Conversation, turn: int, checkpoint_id: str, values: JsonObject
    ) -> None:
        """Fork a graph's thread before a step of the turn that follows the first `turn`."""
        body = {"checkpoint_id": checkpoint_id, "values": values}
        await self._open_fork(origin, body, origin.title, turn + 1)

    def origin_of(self, conversation: Conversation) -> ForkOrigin | None:
        """Where the thread was forked from, if that thread is listed or open."""
        threads = {entry.thread.thread_id: entry.thread for entry in self.entries}
        thread = threads.get(conversation.thread_id or "")
        origin = self._origins.get(conversation) or (ForkOrigin.of(thread) if thread else None)
        is_known = origin and (origin.thread_id in threads or self._find(origin.thread_id))
        return origin if is_known else None

    def close(self) -> None:
        """Save as drafts the messages that have not been sent."""
        for conversation in self.opened:
            conversation.take_back_queue()
        self.save_draft()

    def rename(self, thread_id: str, title: str) -> None:
        if conversation := self._find(thread_id):
            conversation.title = self._services.journal.title_from(title)
        self._services.record(self._services.journal.rename, thread_id, title)
        self._stale.set()

    async def delete(self, thread_id: str) -> None:
        await (await self._services.connection.client()).delete_thread(thread_id)
        if conversation := self._find(thread_id):
            if conversation is self.current:
                self.new()
            self.opened.remove(conversation)
        self._services.forget(thread_id)
        self.deleted.emit(thread_id)
        self._stale.set()

    def set_draft(self, text: str) -> None:
        if text != self.current.draft:
            self.current.draft = text
            if self._draft_timer is None:
                loop = asyncio.get_running_loop()
                self._draft_timer = loop.call_later(DRAFT_DELAY_S, self.save_draft)

    def save_draft(self) -> None:
        if self._draft_timer is not None:
            self._draft_timer.cancel()
            self._draft_timer = None
            self._record_draft(self.current)

    async def _open_fork(
        self, origin: Conversation, body: JsonObject, title: str, turns: int
    ) -> Conversation:
        """Show a new fork, which is compared with its origin when it has ended `turns` turns."""
        self.is_forking = True
        try:
            thread = await fork_thread(self._services, origin.thread_id or "", body, title)
            self.open(thread.thread_id)
            fork = self.current
            fork.parameters, self._origins[fork] = origin.parameters, ForkOrigin.of(thread)
            await fork.wait()
            self.forked.emit(fork)
        finally:
            self.is_forking = False
            self.moved.emit()
            self.written.emit()
        fork.finished.connect(partial(self._after_retry, fork, turns))
        return fork

    def _after_retry(self, again: Conversation, turns: int) -> None:
        if len(again.transcript.turns) == turns:
            self.retried.emit(again)

    def _move_draft(self, created: Conversation) -> None:
        self._record_draft(created)
        drafts = (c.draft for c in self.opened if c.thread_id is None)
        self._services.record(self._services.journal.save_draft, NEW_THREAD, next(drafts, ""))

    def _record_draft(self, conversation: Conversation) -> None:
        key = conversation.thread_id or NEW_THREAD
        self._services.record(self._services.journal.save_draft, key, conversation.draft)

    async def _restore_draft(self, conversation: Conversation) -> None:
        key = conversation.thread_id or NEW_THREAD
        with suppress(StoreError):  # the list will report it
            saved = await self._services.on_disk(self._services.journal.draft, key)
            if saved and saved != conversation.draft:
                self._give_back(conversation, saved)

    def _give_back(self, conversation: Conversation, text: str) -> None:
        conversation.draft = "\n".join(filter(None, (text, conversation.draft)))
        self._record_draft(conversation)
        self._services.changed.emit()

    async def _refresh(self) -> None:
        entries, problem = self.entries, ""
        identity = self._services.connection.headers.identity
        try:
            await self._services.on_disk(lambda: None)  # Wait for titles still being written.
            stored = await asyncio.to_thread(self._directory.entries, self._limit, self.query)
            self._stored = len(stored)
            visible = await self._visible.among(stored)
            if not visible:
                self.list_more()
            entries = await asyncio.to_thread(under_their_origins, visible)
        except B4Error as error:
            problem = self._services.describe(error)
        if identity != self._services.connection.headers.identity and identity is not None:
            return  # The change of identity has asked for another refresh.
        if not self.is_listed or (entries, problem) != (self.entries, self.problem):
            self.entries, self.problem, self.is_listed = entries, problem, True
            self._services.changed.emit()
        for conversation in self.opened if self._services.target.app else ():
            wanted = conversation is self.current or conversation.staged_answers.requests
            if wanted and not conversation.busy and (update := self._unseen_update(conversation)):
                self._tried[conversation] = update
                conversation.load()

    def _unseen_update(self, conversation: Conversation) -> str | None:
        """The time of an update not yet loaded. Each is tried once, as a server may refuse it."""
        seen = conversation.follower.seen_update
        known = max(seen, self._tried.get(conversation, ""))
        threads = (e.thread for e in self.entries if e.thread.thread_id == conversation.thread_id)
        return next((t.updated_at for t in threads if seen and t.updated_at > known), None)

    def _choose_route(self) -> None:
        """Give each thread the app's own reading of its route, and the unsaved one a route."""
        latest = {route.key: route for route in self.routes}
        for opened in self.opened:
            opened.route = opened.route and latest.get(opened.route.key, opened.route)
        unsaved = next((c for c in self.opened if c.thread_id is None and not c.busy), None)
        if unsaved is None or not self.routes:
            return
        wanted, self._wanted_route = self._wanted_route, None
        if wanted is not None:
            try:
                unsaved.route = find_route(self.routes, wanted)
            except B4Error as error:
                self._services.failed.emit(error)
        same = (route for route in self.routes if unsaved.route and route.id == unsaved.route.id)
        usual = (route for route in self.routes if route.key == self._usual_route)
        unsaved.route = (
            next(same, None) or next(usual, None) or min(self.routes, key=_unlikely_as_main_route)
        )
        self._services.changed.emit()

    def _find(self, thread_id: str) -> Conversation | None:
        return next((c for c in self.opened if c.thread_id == thread_id), None)

    def _adopt(self, conversation: Conversation) -> Conversation:
        conversation.thread_changed.connect(self.moved.emit)
        conversation.written.connect(self.written.emit)
        conversation.created.connect(partial(self._move_draft, conversation))
        conversation.returned.connect(partial(self._give_back, conversation))
        self.opened.append(conversation)
        return conversation

    def _show(self, conversation: Conversation) -> None:
        self.save_draft()
        self.current = conversation
        self.opened.remove(conversation)
        self.opened.append(conversation)
        self._services.changed.emit()

    def _close_old(self) -> None:
        for old in self.opened[:-KEPT_CONVERSATIONS]:
            in_use = old is self.current or old.busy or old.staged_answers.requests
            if old.thread_id is not None and not in_use:
                self.opened.remove(old)


def _unlikely_as_main_route(route: Route) -> tuple[bool, ...]:
    is_subagent = "/subagents/" in route.id
    return route.kind != "agent", is_subagent, bool(route.fault), bool(route.dynamic_segments)
