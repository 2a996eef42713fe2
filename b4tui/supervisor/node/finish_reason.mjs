// Loaded into `b4 dev`, so that a stored reply says how it ended.
//
// LangChain copies the provider's finish reason to a message's `response_metadata`, except when it
// streams for a handler, which is how B4 calls it. An OpenAI reply that was cut off at the token
// limit would then look whole. This makes the same copy there, and changes nothing else.

import { existsSync, realpathSync } from "node:fs"
import { createRequire } from "node:module"
import { join } from "node:path"
import { pathToFileURL } from "node:url"

const OPTION = / ?(--import=\S+\/finish_reason\.mjs)/

// In NODE_OPTIONS this would hide the env file's value, and reach the agent's commands. So it moves
// to the arguments, which `b4 dev` passes on to the child that serves.
const given = process.env.NODE_OPTIONS?.match(OPTION)
if (given) {
  process.execArgv.push(given[1])
  process.env.NODE_OPTIONS = process.env.NODE_OPTIONS.replace(OPTION, "")
  if (!process.env.NODE_OPTIONS) delete process.env.NODE_OPTIONS
} else if (process.argv.includes("__dev-child")) {
  // With packages laid out in some other way, B4 runs as it would without this.
  await keepFinishReasons().catch(() => {})
}

function packageFolder(name, from) {
  const places = createRequire(realpathSync(from)).resolve.paths(name)
  return places.map((place) => join(place, name)).find(existsSync)
}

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
