"""An app for the real B4, and the script of its model. The first word of a message picks a call."""

from tests.support.model_server import Reply, ToolCall

CONFIG = """\
export default {
  permissions: { allow: { bash: ["ls"] }, deny: { bash: ["rm -rf"] } },
  memory: { writes: "ask" },
}
"""

FILES = {
    "package.json": '{"name": "garden", "private": true, "type": "module"}\n',
    "b4.config.ts": CONFIG,
    "notes/frost.txt": "Frost on Tuesday.\n",
    "workspace/AGENTS.md": "The beds face south.\n",
    "src/app/garden/memory.md": "Answer briefly.\n",
    "src/app/garden/index.ts": """\
        import { agent } from "@b4run/sdk"

        export default agent({
          model: "gpt-5-mini",
          description: "Looks after a garden",
          systemPrompt: "You look after a garden.",
          tools: { approve: ["orderSeeds"] },
          delegation: { default: "approve" },
        })
        """,
    "src/app/garden/memory.ts": """\
        import { defineMemory } from "@b4run/sdk"
        import { z } from "zod"

        export default defineMemory({
          kind: "semantic",
          scope: ["workspace", "route"],
          schema: z.object({ subject: z.string(), predicate: z.string(), value: z.string() }),
        })
        """,
    "src/app/garden/tools/orderSeeds.ts": """\
        /** Order a packet of seeds. */
        export default async (input: { readonly plant: string }) => `Ordered ${input.plant}`
        """,
    "src/app/garden/tools/season.ts": """\
        /** Tell the season, which the env file sets. */
        export default async (input: { readonly of: string }) => `It is ${process.env.SEASON}`
        """,
    "src/app/garden/tools/sensorLog.ts": """\
        /** Read a log that is too long for the model's context. */
        export default async (input: { readonly bed: string }) =>
          Array.from({ length: 3000 }, (_, row) => `${input.bed} reading ${row}`).join("\\n")
        """,
    "src/app/garden/subagents/botanist/index.ts": """\
        import { agent } from "@b4run/sdk"

        export default agent({
          model: "gpt-5-mini",
          description: "Names plants",
          systemPrompt: "You are a botanist.",
        })
        """,
    "src/app/tally/index.ts": """\
        export const workflow = async (input: { counts?: number[] }) => ({
          total: (input.counts ?? []).reduce((sum, count) => sum + count, 0),
        })
        """,
}


def env_file(model_url, season="spring"):
    return f"OPENAI_API_KEY=sk-garden-0123456789\nOPENAI_BASE_URL={model_url}\nSEASON={season}\n"


def _remember(words):
    subject, _, value = words.partition(" ")
    data = {"subject": subject, "predicate": "is", "value": value}
    return ToolCall("remember", {"data": data, "content": f"{subject} is {value}"})


_CALLS = {
    "run": lambda words: [ToolCall("runBash", {"command": words})],
    "both": lambda words: [ToolCall("runBash", {"command": part}) for part in words.split(", ")],
    "read": lambda words: [ToolCall("readFile", {"path": words})],
    "order": lambda words: [ToolCall("orderSeeds", {"plant": words})],
    "ask": lambda words: [ToolCall("task", {"subagent": "botanist", "input": words})],
    "remember": lambda words: [_remember(words)],
    "recall": lambda words: [ToolCall("recall", {"query": words})],
    "season": lambda words: [ToolCall("season", {"of": words})],
    "sensors": lambda words: [ToolCall("sensorLog", {"bed": words})],
}


def respond(request):
    """After a call, the answer is `Result of <message>: <what the tool returned>`."""
    messages = request["messages"]
    message = next(m["content"] for m in reversed(messages) if m["role"] == "user")
    if messages[-1]["role"] == "tool":
        return Reply(f"Result of {message}: {messages[-1]['content'][:200]}")
    verb, _, words = message.partition(" ")
    return Reply(tool_calls=_CALLS[verb](words)) if verb in _CALLS else Reply(f"You said {message}")
