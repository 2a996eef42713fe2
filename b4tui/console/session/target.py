"""What the user asked to work on: an app, a running server, or both."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from b4tui.client.address import Address
from b4tui.core.app.folder import App
from b4tui.core.app.traits import TRAITS, Traits
from b4tui.core.errors import B4Error
from b4tui.core.text.secrets import Secrets

if TYPE_CHECKING:  # The console's first frame needs a target, but not its stores.
    from b4tui.console.journal.thread_notes import Journal
    from b4tui.console.stores import Stores


@dataclass(frozen=True)
class Target:
    app: App | None
    address: Address | None = None
    """A server to attach to, in place of starting the app's runtime."""
    env_file: Path | None = None
    port: int | None = None
    allow_other_users: bool = False
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    """For the app's own runtime. An `address` has its own."""
    title: str = ""
    debug_port: int | None = None

    @property
    def name(self) -> str:
        return self.title or (self.app.name if self.app else str(self.address))

    @property
    def given_headers(self) -> Mapping[str, str]:
        return self.address.headers if self.address else self.headers

    @property
    def traits(self) -> Traits:
        """The app's traits. A bare server is taken for B4, whose rules admit more."""
        return self.app.traits if self.app else TRAITS["node"]

    @property
    def local_app(self) -> App:
        if self.app is None:
            raise B4Error("This needs the app's own files. Name its folder with --cwd.")
        return self.app

    def stores(self, secrets: Secrets) -> Stores:
        """Open the app's stores. A console shares one set, `Services.stores`."""
        from b4tui.console.stores import Stores

        return Stores(self.local_app, secrets, self.env_file)

    def journal(self, secrets: Secrets) -> Journal:
        from b4tui.console.journal.thread_notes import Journal
        from b4tui.core.storage.journal_file import JournalFile

        if self.app is not None:
            return Journal(JournalFile.of_app(self.app, secrets))
        return Journal(JournalFile.of_server(str(self.address), secrets))
