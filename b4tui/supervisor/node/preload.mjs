// What b4tui loads into `b4 dev` and its child. If any part fails, B4 runs as it would without it.

import { subscribe } from "node:diagnostics_channel"
import { existsSync, realpathSync } from "node:fs"
import { createRequire } from "node:module"
import { join } from "node:path"
import { createInterface } from "node:readline"
import { pathToFileURL } from "node:url"
import { isMainThread } from "node:worker_threads"

const OPTION = / ?(--import=\S+\/supervisor\/node\/preload\.mjs)/
const CHILD = "__dev-child"

// In NODE_OPTIONS this would hide the env file's value, and reach the agent's commands. So it moves
// to the arguments, which `b4 dev` passes on to the child that serves.
const given = process.env.NODE_OPTIONS?.match(OPTION)
if (given) {
  process.execArgv.push(given[1])
  process.env.NODE_OPTIONS = process.env.NODE_OPTIONS.replace(OPTION, "")
  if (!process.env.NODE_OPTIONS) delete process.env.NODE_OPTIONS
  showChildErrors()
} else if (isMainThread && process.argv.includes(CHILD)) {
  process.execArgv = process.execArgv.filter((word) => !OPTION.test(word))
  await openInspector().catch((error) => console.error(`No debug port: ${error.message}`))
  await keepFinishReasons().catch(() => {})
  await import("./record_calls.mjs")
    .then(({ recordCalls }) => recordCalls(process.argv[process.argv.indexOf("--app-root") + 1]))
    .catch((error) => console.error(`Model calls are not recorded: ${error.message}`))
}

/** B4 reads its child's stderr, and prints none of it. `dev_output.py` knows the prefix. */
function showChildErrors() {
  subscribe("child_process", ({ process: child }) => {
    child.once("spawn", () => {
      if (!child.stderr || !child.spawnargs.includes(CHILD)) return
      createInterface(child.stderr).on("line", (line) => console.error("[app] %s", line))
    })
  })
}

/** Only the child that serves listens, and each of its successors takes the same port. */
async function openInspector() {
  const port = Number(process.env.B4TUI_DEBUG_PORT)
  delete process.env.B4TUI_DEBUG_PORT
  if (!port) return
  const inspector = await import("node:inspector")
  inspector.open(port, "127.0.0.1")
  // Or an attached debugger would keep the process, and the port, past a reload.
  process.once("exit", () => inspector.close())
}

function packageFolder(name, from) {
  const places = createRequire(realpathSync(from)).resolve.paths(name)
  return places.map((place) => join(place, name)).find(existsSync)
}

/**
 * LangChain copies the provider's finish reason to a message's `response_metadata`, except when it
 * streams for a handler, which is how B4 calls it. An OpenAI reply that was cut off at the token
 * limit would then look whole. This makes the same copy there, and changes nothing else.
 */
async function keepFinishReasons() {
  const adapter = packageFolder("@b4run/langchain", process.argv[1])
  const core = packageFolder("@langchain/core", join(adapter, "package.json"))
  const { ChatGenerationChunk } = await import(pathToFileURL(join(core, "dist/outputs.js")))
  const { concat } = ChatGenerationChunk.prototype
  ChatGenerationChunk.prototype.concat = function (chunk) {
    const joined = concat.call(this, chunk)
    const reason = joined.generationInfo?.finish_reason
    const metadata = joined.message.response_metadata
    if (reason && metadata) metadata.finish_reason ??= reason
    return joined
  }
}
