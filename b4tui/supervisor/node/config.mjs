// A config as plain data. What a function or a live object holds never leaves the process.

const STORE_KEYS = {
  threads: "threadsStore",
  permissions: "permissions.store",
  grants: "approvals.grantStore",
  memory: "memory.store",
  checkpoints: "checkpointer",
  embedder: "memory.vector.embedder",
}
// B4's factories return plain objects, which only their place tells from a block of settings.
const INSTANCE_KEYS = new Set([
  ...Object.values(STORE_KEYS),
  "backends.filesystem",
  "backends.exec",
  "sandbox.provider",
  "sandbox.workspace",
  "sandbox.thread",
  "server.agui.clientToolStore",
])
// Far deeper than any key of the config.
const MAX_DEPTH = 12
const VALUES = ["mode", "id", "dims"]

export function describeConfig(config) {
  return describeEntries(config, [], [config])
}

export function customStores(config) {
  const at = (key) => key.split(".").reduce((value, name) => value?.[name], config)
  const found = Object.entries(STORE_KEYS).map(([name, key]) => [name, at(key)])
  return Object.fromEntries(found.filter(([, store]) => store))
}

/** The names that the bridge can be asked for: methods, inherited ones too, and a few values. */
export function membersOf(store) {
  const names = new Set()
  for (let it = Object(store); it && it !== Object.prototype; it = Object.getPrototypeOf(it)) {
    for (const [name, { value }] of Object.entries(Object.getOwnPropertyDescriptors(it))) {
      const isMethod = typeof value === "function" && name !== "constructor"
      if (isMethod || VALUES.includes(name)) names.add(name)
    }
  }
  return [...names].sort()
}

function describe(value, path, ancestors) {
  if (value === null || value === undefined) return value
  if (typeof value === "number") return Number.isFinite(value) ? value : String(value)
  if (typeof value === "symbol") return { $instance: "Symbol" }
  if (typeof value !== "object" && typeof value !== "function") return value
  const endless = path.length > MAX_DEPTH || ancestors.includes(value)
  if (endless || INSTANCE_KEYS.has(path.join(".")) || !isData(value)) {
    return { $instance: nameOf(value) }
  }
  const within = [...ancestors, value]
  if (Array.isArray(value)) return value.map((item) => describe(item, [...path, ""], within))
  return describeEntries(value, path, within)
}

function describeEntries(object, path, ancestors) {
  return Object.fromEntries(
    Object.entries(object).map(([key, item]) => [key, describe(item, [...path, key], ancestors)]),
  )
}

function isData(value) {
  return Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value))
}

function nameOf(value) {
  if (typeof value === "function") return value.name || "function"
  return isData(value) ? "object" : value.constructor?.name || "object"
}
