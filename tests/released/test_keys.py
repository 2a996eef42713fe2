"""The keys in the manual of 0.1.0 keep their meaning."""

from importlib import import_module

import pytest
from textual.binding import Binding

from b4tui.ui.panels.base_panel import PANELS
from b4tui.ui.shell.app import ConsoleApp

# For each widget, its keys as `key=action`.
DOCUMENTED = {
    "shell.app.ConsoleApp": "f1=help ctrl+p=palette ctrl+r=reload ctrl+z=suspend_process "
    "ctrl+q=quit ctrl+c=interrupt "
    + " ".join(f"f{n + 2}=show_panel({n}) alt+{n + 1}=show_panel({n})" for n in range(8)),
    "panels.base_panel.TabbedPanel": "left=turn(-1) right=turn(1)",
    "widgets.list_with_detail.ListWithDetail": "slash=filter escape=clear_filter "
    "shift+up=read(-1) K=read(-1) shift+down=read(1) J=read(1)",
    "panels.run.composer.Composer": "enter=send ctrl+j=new_line shift+enter=new_line "
    "up=cursor_up down=cursor_down ctrl+underscore=undo",
    "panels.run.panel.RunPanel": "ctrl+g=compose escape=stop tab=to_prompt ctrl+n=new_thread "
    "ctrl+o=choose_route ctrl+t=threads alt+t=toggle_threads pageup=page(-1) pagedown=page(1) "
    "ctrl+l=latest ctrl+up=to_transcript",
    "panels.run.thread_tools.ThreadTools": "ctrl+f=find ctrl+s=open_output alt+e=export "
    "alt+u=copy_curl ctrl+y=retry alt+c=compare alt+i=inspect",
    "panels.run.sidebar.Sidebar": "enter=open slash=filter r=rename d=delete",
    "panels.run.transcript_view.TranscriptView": "enter=unfold e=unfold_all c=copy",
    "panels.run.finder.Finder": "up=step(-1) down=step(1) tab=everywhere",
    "panels.run.retry.RetryDialog": "tab=toggle_all",
    "panels.approvals.approval_card.ApprovalCard": "y=answer('y') a=answer('a') n=answer('n') "
    "enter=answer('enter') e=answer_edited backspace=take_back",
    "panels.approvals.inbox_view.WaitingView": "o=open_thread",
    "panels.approvals.grants_view.GrantsView": "p=prune",
    "panels.rules.panel.RulesPanel": "a=add e=edit d=remove u=undo o=open_file t=test",
    "panels.memory.panel.MemoryPanel": "u=answer h=history P=prune L=pause "
    + " ".join(f"{n + 1}=show_view({n})" for n in range(4)),
    "panels.memory.review_pane.ReviewPane": "y=answer('y') n=answer('n') s=skip e=edit "
    "space=tick ctrl+a=tick_all",
    "panels.memory.browse_pane.BrowsePane": "slash=search f=filter s=sort a=add d=forget "
    "enter=follow",
    "panels.context.files_view.FilesView": "e=edit ctrl+s=save o=open_editor d=discard",
    "panels.context.versions_view.HistoryView": "u=put_back(True) r=put_back(False)",
    "panels.outputs.panel.OutputsView": "enter=open t=thread",
    "panels.outputs.viewer.Viewer": "slash=search n=next N=previous p=previous g=ask_line "
    "w=wrap r=switch_form c=copy s=ask_name escape=back q=close",
    "panels.outputs.text_view.TextView": "left=pan(-1) right=pan(1) space=page(1) "
    "home=to_start end=to_end",
    "panels.config.panel.ConfigPanel": "e=edit",
    "panels.log.panel.LogPanel": "slash=search f=follow c=copy",
}


@pytest.mark.parametrize("widget", DOCUMENTED)
def test_each_key_does_what_it_did(widget):
    module, _, name = widget.rpartition(".")
    owner = getattr(import_module(f"b4tui.ui.{module}"), name)
    overriding = {b.key for b in Binding.make_bindings(ConsoleApp.BINDINGS) if b.priority}
    for key, action in (pair.split("=") for pair in DOCUMENTED[widget].split()):
        assert action in [b.action for b in owner._merged_bindings.get_bindings_for_key(key)]
        assert hasattr(owner, f"action_{action.partition('(')[0]}")
        assert owner is ConsoleApp or key not in overriding


def test_the_panels_keep_their_places():
    titles = " ".join(entry.title for entry in PANELS)
    assert titles.startswith("Run Approvals Rules Memory Context Outputs Config Log")
