// Evaluates a Node app as B4 would, reports it, and calls its custom stores.
// JSON lines go both ways on the socket that is stdin, so the app may print what it likes.

import { Socket } from "node:net"
import { createInterface } from "node:readline"
import { Readable } from "node:stream"
import { customStores, describeConfig, membersOf } from "./config.mjs"
import { Libraries } from "./libraries.mjs"
import { Loader } from "./loader.mjs"
import { describeRoutes } from "./routes.mjs"

const VECTOR_KEYS = ["embedding", "queryEmbedding"]

const control = new Socket({ fd: 0, readable: true, writable: true })
const requests = createInterface({ input: control })[Symbol.asyncIterator]()
const libraries = new Libraries()
const { stringify } = JSON
const nothing = Readable.from([])
Object.defineProperty(process, "stdin", { get: () => nothing })

async function receive() {
  const { value, done } = await requests.next()
  return done ? process.exit(0) : JSON.parse(value)
}

function send(event, fields) {
  const line = stringify({ event, ...fields }, (_, value) => {
    if (typeof value === "bigint") return Number(value)
    return ArrayBuffer.isView(value) ? Array.from(value) : value
  })
  return new Promise((resolve) => control.write(`${line}\n`, resolve))
}

async function fail(fault) {
  await send("failed", fault)
  process.exit(1)
}

async function load({ root, env_file, time_limit }) {
  const loader = new Loader(root, libraries.urls)
  const tooSlow = `This file was still loading after ${time_limit} s. Move slow or endless work into a tool or a function.`
  const timer = setTimeout(() => fail(loader.fault(new Error(tooSlow))), time_limit * 1000)
  const config = await loader.config().catch((error) => fail(loader.fault(error)))
  const stores = customStores(config)
  const { routes, fault } = await describeRoutes(loader, config)
  clearTimeout(timer)
  const description = {
    routes,
    fault,
    env_file,
    models: routes.map((route) => route.model).filter(Boolean),
    config: describeConfig(config),
    permissions_mode: String(stores.permissions?.mode ?? "interactive"),
    stores: Object.fromEntries(Object.entries(stores).map(([name, it]) => [name, membersOf(it)])),
    sources: await loader.sources(),
  }
  await send("loaded", { description })
  return stores
}

/** B4's stores take vectors as `Float32Array`, which JSON lacks. */
function withVectors(argument) {
  for (const key of VECTOR_KEYS) {
    if (Array.isArray(argument?.[key])) argument[key] = Float32Array.from(argument[key])
  }
  return argument
}

/** A spare imports the libraries, and waits. If anything is amiss it exits, and is replaced. */
async function waitAsSpare(root) {
  await libraries.import(root)
  await receive()
  if (!libraries.areCurrent()) process.exit(0)
  await send("current")
}

if (process.argv.includes("--spare")) await waitAsSpare(process.cwd())
const stores = await load(await receive())
for (;;) {
  const { store, method, arguments: given } = await receive()
  try {
    const member = stores[store][method]
    const called = typeof member === "function"
    const value = called ? await member.apply(stores[store], given.map(withVectors)) : member
    await send("returned", { value })
  } catch (error) {
    await send("raised", { message: String(error?.message || error?.code || error) })
  }
}
