"""The module that `b4 dev` loads, so that a streamed reply keeps its finish reason."""

import json
import subprocess

import pytest

from b4tui.core.app.folder import App
from b4tui.supervisor.node.node_commands import dev_command
from tests.supervisor.node import test_real_b4 as real
from tests.support.apps import write_files
from tests.support.model_server import Raw
from tests.support.terminal import run

model, real_app = real.model, real.app

# It starts its child as B4 does, and joins chunks as `@langchain/core` 1.2 does.
B4 = """\
    #!/usr/bin/env node
    import { spawnSync } from "node:child_process"
    if (process.argv.includes("dev")) {
      const command = [...process.execArgv, process.argv[1], "__dev-child"]
      spawnSync(process.execPath, command, { stdio: "inherit" })
    } else {
      const { ChatGenerationChunk: Chunk } = await import("@langchain/core/dist/outputs.js")
      const { message } = new Chunk({}).concat(new Chunk({ finish_reason: "length" }))
      console.log(JSON.stringify([message.response_metadata, process.env.NODE_OPTIONS ?? null]))
    }
"""
OUTPUTS = """
    export class ChatGenerationChunk {
      message = { response_metadata: {} }
      constructor(info) { this.generationInfo = info }
      concat(chunk) {
        return new ChatGenerationChunk({ ...this.generationInfo, ...chunk.generationInfo })
      }
    }
"""
PACKAGES = {
    "@b4run/cli/b4.mjs": B4,
    "@langchain/core/package.json": '{"type": "module"}',
    "@langchain/core/dist/outputs.js": OUTPUTS,
}


@pytest.mark.parametrize(
    ("has_adapter", "options", "metadata"),
    [(True, None, {"finish_reason": "length"}), (False, "--no-warnings", {})],
)
def test_the_child_keeps_the_reason_and_the_users_own_options(
    node, tmp_path, monkeypatch, has_adapter, options, metadata
):
    adapter = {"@b4run/langchain/package.json": "{}"} if has_adapter else {}
    b4 = write_files(tmp_path / "node_modules", PACKAGES | adapter) / "@b4run/cli/b4.mjs"
    b4.chmod(0o755)
    monkeypatch.setenv("NODE_OPTIONS", options or "")
    command = dev_command(App(tmp_path, "node"), b4, 0, None)
    printed = subprocess.check_output(command.arguments, env=command.environment)
    assert json.loads(printed) == [metadata, options]


@pytest.mark.skipif(not real.INSTALLED, reason="B4TUI_NODE_APP names no app")
@pytest.mark.timeout(300)
def test_on_a_real_b4_a_reply_cut_at_the_token_limit_fails(real_app, model):
    delta = {"role": "assistant", "content": "Half an"}
    choices = [{"delta": delta}, {"delta": {}, "finish_reason": "length"}]
    model.queue(
        Raw.events(*({"id": "c", "choices": [{"index": 0, **c}]} for c in choices), "[DONE]")
    )
    ran = run("run", "/garden", "hello", cwd=real_app.root)
    assert (ran.returncode, ran.stdout) == (1, "Half an\n")
    assert "token limit" in ran.stderr
