// Finding an app's routes by B4's rules, with their tools and memory.

import { existsSync, readdirSync, readFileSync } from "node:fs"
import { basename, join, relative, resolve, sep } from "node:path"

const KINDS = ["agent", "workflow", "graph", "chain"]
const AGENT_MARK = Symbol.for("b4.agent")
// B4 takes a tool's description from the comment on its default export.
const DOC_COMMENT = /\/\*\*((?:(?!\*\/)[^])*)\*\/\s*export\s+default/

/** A route that does not load is left out, and the first such fault is reported. */
export async function describeRoutes(loader, config) {
  const routes = new Map()
  let fault = null
  const attempt = (work) => work().catch((error) => void (fault ??= loader.fault(error)))

  await attempt(async () => {
    const appDir = findAppDir(loader, config)
    for (const folder of routeFolders(loader, appDir)) {
      await attempt(async () => {
        const route = await describeRoute(loader, folder, routeId(appDir, folder))
        if (routes.has(route.id)) {
          const twin = relative(loader.root, routes.get(route.id).entry_file)
          throw new Error(`The route ${route.id} is defined in ${twin} too. Rename one folder.`)
        }
        routes.set(route.id, route)
        if (route.kind === "agent") route.memory = await describeMemory(loader, folder)
      })
    }
  })
  return { routes: [...routes.keys()].sort().map((id) => routes.get(id)), fault }
}

function findAppDir(loader, config) {
  const name = config.appDir ?? "src/app"
  if (typeof name !== "string") throw new Error("appDir: must be a string.")
  const appDir = resolve(loader.root, name)
  if (relative(loader.root, appDir).split(sep)[0] === "..") {
    throw new Error("appDir: must be a folder inside the app.")
  }
  loader.dependOn(appDir)
  if (!existsSync(appDir)) {
    throw new Error(`appDir: there is no folder ${name}. Create ${name}/chat/index.ts.`)
  }
  return appDir
}

function* routeFolders(loader, folder) {
  loader.dependOn(folder)
  const entries = entriesOf(folder)
  if (entries.some((entry) => entry.isFile() && entry.name === "index.ts")) yield folder
  for (const entry of entries) {
    if (entry.isDirectory() && !entry.name.startsWith("_")) {
      yield* routeFolders(loader, join(folder, entry.name))
    }
  }
}

function routeId(appDir, folder) {
  const segments = relative(appDir, folder).split(sep)
  return `/${segments.filter((name) => name && !/^\(.*\)$/.test(name)).join("/")}`
}

async function describeRoute(loader, folder, id) {
  const entry = join(folder, "index.ts")
  const exported = await loader.import(entry)
  const kind = kindOf(exported)
  const agent = [exported.default, exported.agent].find((it) => it?.[AGENT_MARK]) ?? {}
  const nested = entriesOf(join(folder, "subagents"))
    .map(({ name }) => name)
    .filter((name) => existsSync(join(folder, "subagents", name, "index.ts")))
  return {
    id,
    kind,
    entry_file: entry,
    model: text(agent.model),
    description: text(agent.description),
    system_prompt: text(agent.systemPrompt),
    tools: describeTools(loader, folder, agent.tools ?? {}),
    subagents: [...new Set([...nested, ...Object.keys(agent.subagents ?? {})])],
  }
}

function kindOf(exported) {
  if (exported.default?.[AGENT_MARK]) return "agent"
  const kinds = KINDS.filter((kind) => exported[kind] !== undefined)
  if (kinds.length === 1) return kinds[0]
  throw new Error(
    kinds.length
      ? `This file exports ${kinds.join(" and ")}. Keep one (B4_E1008).`
      : `This file must export agent() as its default, or one of ${KINDS.join(", ")} (B4_E1007).`,
  )
}

/** Tools are read and not imported: B4 starts without them, and one may connect to something. */
function describeTools(loader, folder, scope) {
  const files = new Map()
  for (const home of [join(loader.root, "src", "tools"), join(folder, "tools")]) {
    loader.dependOn(home)
    for (const { name } of entriesOf(home).filter((entry) => entry.isFile())) {
      if (/(?<!\.d)\.ts$/.test(name)) files.set(basename(name, ".ts"), join(home, name))
    }
  }
  const approved = [scope.approve ?? []].flat().map((entry) => entry?.tool ?? entry)
  return [...files]
    .filter(([name]) => !scope.deny?.includes(name))
    .map(([name, file]) => {
      loader.dependOn(file)
      const comment = DOC_COMMENT.exec(readFileSync(file, "utf8"))?.[1] ?? ""
      const description = comment.replace(/^\s*\* ?/gm, "").split(/^\s*@/m)[0].trim()
      return { name, description, needs_approval: approved.includes(name) }
    })
}

async function describeMemory(loader, folder) {
  const file = join(folder, "memory.ts")
  if (!existsSync(file)) return null
  const { kind, scope, identity, schema } = (await loader.import(file)).default ?? {}
  if (typeof kind !== "string" || !Array.isArray(scope) || !schema) {
    throw new Error("This file must export defineMemory({ kind, scope, schema }) as its default.")
  }
  return { kind, scope, identity, schema: jsonSchema(schema) }
}

/** Zod offers this from 4.2 on. A type that JSON lacks, such as a date, allows any value. */
function jsonSchema(schema) {
  return schema.toJSONSchema?.({ io: "input", unrepresentable: "any" })
}

function entriesOf(folder) {
  const entries = existsSync(folder) ? readdirSync(folder, { withFileTypes: true }) : []
  return entries.sort((left, right) => (left.name < right.name ? -1 : 1))
}

function text(value) {
  return typeof value === "string" ? value : ""
}
