#!/usr/bin/env node
// A small `b4`, with the habits of the real one that the supervisor has to live with.
import { spawn } from "node:child_process"
import { once } from "node:events"
import { existsSync, readFileSync, watch } from "node:fs"
import { createServer } from "node:http"
import { text } from "node:stream/consumers"

const [command, ...rest] = process.argv.slice(2)
const port = rest.includes("--port") ? rest[rest.indexOf("--port") + 1] : await freePort()
const config = () => readFileSync("b4.config.ts", "utf8")
const fault = () =>
  config().includes("oops") &&
  `Transform failed with 1 error:\n${process.cwd()}/b4.config.ts:1:20: ERROR: Expected "}" but found "oops"`

function dev() {
  if (fault()) fail(fault())
  // It reads the env file once, and its child does not notice its death.
  const lines = existsSync(".env") ? readFileSync(".env", "utf8").trim().split("\n") : []
  const env = { ...Object.fromEntries(lines.map((line) => line.split("="))), ...process.env }
  let child
  let restarts = Promise.resolve()
  const start = () =>
    new Promise((resolve) => {
      const stdio = ["ignore", "inherit", "pipe", "ipc"]
      const words = ["__dev-child", "--app-root", process.cwd(), "--port", port]
      child = spawn(process.execPath, [...process.execArgv, process.argv[1], ...words], { env, stdio })
      child.stderr.resume()
      child.on("close", () => process.exit(0))
      child.on("message", () => resolve(console.log(`B4.run dev ready at http://127.0.0.1:${port}`)))
    })
  const restart = async (name) => {
    console.log(`Restarting B4.run dev server (${name})\n`.repeat(2).trim())
    if (child) {
      const old = child.removeAllListeners("close")
      child = null
      await new Promise((resolve) => old.on("exit", resolve).kill())
    }
    if (fault()) console.error(`Restart failed; watching for changes: ${fault()}`)
    else await start()
  }
  // It misses every save below the top folder.
  watch(".", (_, name) => {
    if (["b4.config.ts", ".env"].includes(name)) restarts = restarts.then(() => restart(name))
  })
  restarts = start()
  process.once("SIGTERM", () => (child ? child.kill() : process.exit(0)))
}

async function freePort() {
  if (command !== "dev") return null
  const probe = createServer().listen(0, "127.0.0.1")
  await once(probe, "listening")
  const { port } = probe.address()
  probe.close()
  return String(port)
}

function serve() {
  const state = { status: "ready", pid: process.pid, parent: process.ppid, season: process.env.SEASON }
  const answer = (request, response) => {
    if (request.url.startsWith("/threads/work")) return work(request, response)
    // As with `src/auth.ts`, which guards all but the probes.
    const refused = process.env.GATE_KEY && request.headers["x-gate"] !== process.env.GATE_KEY
    response.statusCode = request.url === "/healthz" ? 200 : refused ? 401 : 404
    response.end(JSON.stringify(state))
  }
  console.log(`The key is ${process.env.OPENAI_API_KEY}`)
  createServer(answer).listen(port, "127.0.0.1", () => process.send("ready"))
}

/** A run of the thread `work`, which makes the requests that its body lists, or crashes. */
async function work(request, response) {
  const { fetches = [], crash } = JSON.parse((await text(request)) || "{}")
  if (crash) return setTimeout(function crashingTimer() { throw new Error(crash) })
  const answers = []
  for (const { url, abort, ...options } of fetches) {
    const stop = new AbortController()
    const answered = fetch(url, { method: "POST", signal: stop.signal, ...options })
    const read = answered.then(async (answer) => {
      if (abort) stop.abort()
      return [answer.status, answer.url, await answer.text()]
    })
    answers.push(await read.catch((error) => error.name))
  }
  response.end(JSON.stringify({ answers, options: [process.env.NODE_OPTIONS, ...process.execArgv] }))
}

function check() {
  console.log("B4.run app is valid: 1 routes discovered.\n\n⚠ /garden: unknown model id")
  if (config().includes("openSandbox")) console.warn("⚠ sandbox: the network is open")
  if (config().includes("badScope")) fail("Invalid tool scope: no such tool\n  [B4_E1001] See the docs")
}

function verify() {
  const checks = [{ name: "typegen", status: "passed", renderedBytes: 1 }]
  console.log(`The app prints {\n${JSON.stringify({ status: "passed", checks }, null, 2)}`)
}

async function echo() {
  console.log(JSON.stringify({ arguments: process.argv.slice(2), input: await text(process.stdin) }))
  process.exit(7)
}

function fail(message) {
  console.error(message)
  process.exit(1)
}

await ({ dev, "__dev-child": serve, check, verify }[command] ?? echo)()
