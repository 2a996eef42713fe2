// Putting a Node app's model calls on record, by wrapping `fetch`. Other requests pass untouched.

import { AsyncLocalStorage } from "node:async_hooks"
import { randomUUID } from "node:crypto"
import { subscribe } from "node:diagnostics_channel"
import { readFileSync } from "node:fs"
import { Worker } from "node:worker_threads"

const FORMAT = JSON.parse(readFileSync(new URL("../../core/model_calls/format.json", import.meta.url)))
const PATTERNS = ["modelPath", "modelBody", "modelInput", "firstToken"]
const [MODEL_PATH, MODEL_BODY, MODEL_INPUT, FIRST_TOKEN] = PATTERNS.map((name) => new RegExp(FORMAT[name]))
const THREAD_PATH = /^\/threads\/([^/?#]+)(\/[^?#]*)?/
const PURPOSES = { agent: "agent", model_request: "agent", pre_model_hook: "summary", tools: "tool" }
const EXIT_WAIT_MS = 1000

const runs = new AsyncLocalStorage()
const now = () => Date.now() / 1000
let write

export function recordCalls(appRoot) {
  write = startWriter(appRoot)
  subscribe("http.server.request.start", (served) => attempt(() => noteRequest(served)))
  const { fetch } = globalThis
  globalThis.fetch = function (...given) {
    const call = attempt(() => begin(...given))
    const sent = fetch.apply(this, given)
    if (!call) return sent
    return sent.then(
      (response) => attempt(() => relayed(response, call)) ?? response,
      (error) => {
        call.end(error)
        throw error
      },
    )
  }
}

/** A failure to record must not reach the app. */
function attempt(work) {
  try {
    return work()
  } catch (error) {
    report(error)
  }
}

function report(error) {
  console.error(`Could not record a model call: ${error.message}`)
}

function startWriter(appRoot) {
  const written = new Int32Array(new SharedArrayBuffer(4))
  const workerData = { appRoot, format: FORMAT, written }
  const writer = new Worker(new URL("call_files.mjs", import.meta.url), { workerData, execArgv: [] })
  writer.on("error", report).on("message", report).unref()
  let sent = 0
  process.on("exit", () => {
    let count
    while ((count = Atomics.load(written, 0)) < sent) {
      if (Atomics.wait(written, 0, count, EXIT_WAIT_MS) === "timed-out") return
    }
  })
  return (job) => {
    writer.postMessage(job)
    sent += 1
  }
}

function noteRequest({ request, response }) {
  const [, id, action] = request.url.match(THREAD_PATH) ?? []
  const thread = id && decodeURIComponent(id)
  runs.enterWith({ thread, id: randomUUID(), resumed: action === "/resume" })
  if (request.method === "DELETE" && thread && !action) {
    response.once("finish", () => response.statusCode < 300 && write({ thread, remove: true }))
  }
}

/** The config of the LangGraph node that is running, if one is. */
function nodeConfig() {
  const trace = globalThis[Symbol.for("ls:tracing_async_local_storage")]?.getStore()
  return trace?.extra?.[Symbol.for("lc:child_config")] ?? {}
}

function callerOf({ metadata = {}, configurable = {}, toolCall }, run) {
  const node = metadata.langgraph_node
  const task = metadata.b4?.subagent_stack?.at(-1)
  const messages = configurable.__pregel_scratchpad?.currentTaskInput?.messages
  if (!task && Array.isArray(messages)) {
    run.turn ||= messages.filter((message) => message.getType?.() === "human").length
  }
  return {
    run: run.id,
    resumed: run.resumed,
    turn: run.turn,
    node,
    purpose: PURPOSES[node],
    subagent: task?.name,
    task_call_id: task?.callId,
    tool_call_id: node === "tools" ? toolCall?.id : undefined,
  }
}

/** The call that a request makes, if it goes to a model in a run. */
function begin(input, options) {
  const run = runs.getStore()
  const address = String(input?.url ?? input)
  if (!run || !URL.canParse(address) || !MODEL_PATH.test(new URL(address).pathname)) return
  const config = nodeConfig()
  const thread = run.thread ?? config.configurable?.thread_id
  if (typeof thread !== "string") return

  const id = randomUUID()
  const fields = { id, ...callerOf(config, run), url: withoutCredentials(address), started: now() }
  const start = (request) => {
    const named = MODEL_INPUT.test(request) && request.match(MODEL_BODY)
    if (named) write({ thread, fields: { ...fields, model: named[1] }, request })
    return Boolean(named)
  }
  const body = options?.body
  let isRecorded = typeof body === "string" && start(body)
  if (!body && input instanceof Request && !input.bodyUsed) {
    input.clone().text().then((text) => (isRecorded = start(text)), report)
  } else if (!isRecorded) return

  const signal = options?.signal ?? input.signal
  const onAbort = () => call.end()
  const call = {
    chunks: [],
    end(error) {
      signal?.removeEventListener("abort", onAbort)
      if (!isRecorded) return
      isRecorded = false
      const ending = { id, ended: now(), status: call.status, first_token: call.firstToken }
      // An error's own words may quote a header or the URL.
      Object.assign(ending, { cancelled: signal?.aborted, error: error?.cause?.code ?? error?.name })
      attempt(() => write({ thread, fields: ending, reply: Buffer.concat(call.chunks) }))
    },
  }
  signal?.addEventListener("abort", onAbort)
  return call
}

function withoutCredentials(address) {
  const { origin, pathname, searchParams } = new URL(address)
  const kept = [...searchParams].filter(([name]) => FORMAT.keptQuery.includes(name))
  return `${origin}${pathname}${kept.length ? "?" : ""}${new URLSearchParams(kept)}`
}

/** The response, with its body noted as the app reads it. A clone would outlive a cancel. */
function relayed(response, call) {
  call.status = response.status
  if (!response.body) return call.end()
  let reader
  const source = {
    async pull(controller) {
      reader ??= response.body.getReader()
      const { done, value } = await reader.read().catch((error) => {
        call.end(error)
        throw error
      })
      if (done) {
        call.end()
        return controller.close()
      }
      call.chunks.push(Buffer.from(value))
      if (!call.firstToken && FIRST_TOKEN.test(call.chunks.slice(-2).join(""))) call.firstToken = now()
      controller.enqueue(value)
    },
    cancel(reason) {
      call.end()
      return (reader ?? response.body).cancel(reason)
    },
  }
  const copy = new Response(new ReadableStream(source, { highWaterMark: 0 }), response)
  for (const name of ["url", "redirected", "type"]) {
    Object.defineProperty(copy, name, { value: response[name] })
  }
  return copy
}
