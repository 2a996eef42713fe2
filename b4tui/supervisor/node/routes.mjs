// Finding an app's routes by B4's rules, with their tools and memory.

import { existsSync, readdirSync, readFileSync } from "node:fs"
import { basename, dirname, join, relative, resolve, sep } from "node:path"
import { capabilitiesOf, importCore } from "./capabilities.mjs"

const KINDS = ["agent", "workflow", "graph", "chain"]
const AGENT_MARK = Symbol.for("b4.agent")
// B4 takes a tool's description from the comment on its default export.
const DOC_COMMENT = /\/\*\*((?:(?!\*\/)[^])*)\*\/\s*export\s+default/
const EXPORTED_DESCRIPTION = /export\s+const\s+description\s*=\s*(["'`])((?:\\.|(?!\1)[^])*)\1/
// LangChain's name for a provider, where B4 has another.
const PROVIDERS = { google: "google_genai", mistral: "mistralai" }
// The families that B4 knows by name, beyond those that the console does.
const FAMILIES = { mistral: /^(mistral|mixtral|codestral)-/i, xai: /^grok-/i }

/** A route that does not load is left out, and the first such fault is reported. */
export async function describeRoutes(loader, config) {
  const routes = new Map()
  const agents = []
  let fault = null
  const attempt = (work) => work().catch((error) => void (fault ??= loader.fault(error)))

  await attempt(async () => {
    const appDir = findAppDir(loader, config)
    for (const folder of routeFolders(loader, appDir)) {
      await attempt(async () => {
        const { route, descriptor } = await describeRoute(loader, folder, routeId(appDir, folder))
        if (routes.has(route.id)) {
          const twin = relative(loader.root, routes.get(route.id).entry_file)
          throw new Error(`The route ${route.id} is defined in ${twin} too. Rename one folder.`)
        }
        routes.set(route.id, route)
        if (route.kind !== "agent") return
        const memory = await importMemory(loader, folder)
        route.memory = memory && describeMemory(memory)
        agents.push({ route, folder, descriptor, memory })
      })
    }
    const core = agents.length > 0 && (await importCore(loader.root))
    for (const agent of agents) {
      agent.subagents = subagentsOf(agent, agents)
      watchCapabilities(loader, agent.folder)
      equip(agent, await capabilitiesOf(core, loader.root, config, agent))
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
  const route = {
    id,
    kind,
    entry_file: entry,
    model: modelOf(agent),
    description: text(agent.description),
    system_prompt: text(agent.systemPrompt),
    tools: describeTools(loader, folder),
  }
  return { route, descriptor: agent }
}

/** As `provider:model`, unless the name alone tells the provider. */
function modelOf({ model, provider }) {
  provider ??= Object.keys(FAMILIES).find((name) => FAMILIES[name].test(text(model)))
  return provider && text(model) ? `${PROVIDERS[provider] ?? provider}:${model}` : text(model)
}

/** The descriptions of those that the model is told of, by name. */
function subagentsOf({ folder, descriptor }, agents) {
  const registered = Object.entries(descriptor.subagents ?? {})
  const nested = agents
    .filter((child) => dirname(child.folder) === join(folder, "subagents"))
    .filter((child) => !registered.some(([, other]) => other === child.descriptor))
    .map((child) => [basename(child.folder), child.descriptor])
  const { rules, default: otherwise } = descriptor.delegation ?? {}
  return Object.fromEntries(
    [...nested, ...registered]
      .filter(([name]) => (rules?.[name]?.action ?? otherwise) !== "deny")
      .sort(([left], [right]) => (left < right ? -1 : 1))
      .map(([name, child]) => [name, text(child?.description)]),
  )
}

function watchCapabilities(loader, folder) {
  const [skills, workspace] = [join(folder, "skills"), join(loader.root, "workspace")]
  const files = entriesOf(skills).map(({ name }) => join(skills, name, "SKILL.md"))
  for (const path of [join(folder, "plan.md"), skills, ...files]) loader.dependOn(path)
  // Once it exists, what the agent writes there is no change to the app.
  if (!existsSync(workspace)) loader.dependOn(workspace)
}

/** Give a route every tool that its model gets. An authored tool replaces a built-in one. */
function equip({ route, descriptor, subagents }, { tools, sections }) {
  const { allow, deny, approve } = descriptor.tools ?? {}
  const approved = [approve ?? []].flat().map((entry) => entry?.tool ?? entry)
  const denied = [deny ?? []].flat()
  if (denied.includes("writeFile") && !allow?.includes("editFile")) denied.push("editFile")
  const builtIn = [...tools, ...providerTools(descriptor)]
    .filter(({ name }) => !route.tools.some((authored) => authored.name === name))
    .map((tool) => ({ ...tool, built_in: true }))
  route.tools = [...route.tools, ...builtIn]
    .filter(({ name }) => !denied.includes(name))
    .map((tool) => ({ ...tool, needs_approval: approved.includes(tool.name) }))
  route.subagents = Object.keys(subagents)
  route.subagent_descriptions = subagents
  route.b4_sections = sections
}

function providerTools({ builtInTools }) {
  return Object.values(builtInTools ?? {})
    .flatMap((ofProvider) => Object.entries(ofProvider ?? {}))
    .filter(([, options]) => options)
    .map(([name]) => ({ name, description: "The provider runs this tool.", parameters: {} }))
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
function describeTools(loader, folder) {
  const files = new Map()
  for (const home of [join(loader.root, "src", "tools"), join(folder, "tools")]) {
    loader.dependOn(home)
    for (const { name } of entriesOf(home).filter((entry) => entry.isFile())) {
      if (/(?<!\.d)\.ts$/.test(name)) files.set(basename(name, ".ts"), join(home, name))
    }
  }
  return [...files].map(([name, file]) => {
    loader.dependOn(file)
    const source = readFileSync(file, "utf8")
    const comment = DOC_COMMENT.exec(source)?.[1] ?? ""
    const documented = comment.replace(/^\s*\* ?/gm, "").split(/^\s*@/m)[0].trim()
    return { name, description: EXPORTED_DESCRIPTION.exec(source)?.[2] ?? documented }
  })
}

async function importMemory(loader, folder) {
  const file = join(folder, "memory.ts")
  if (!existsSync(file)) return undefined
  const memory = (await loader.import(file)).default ?? {}
  if (typeof memory.kind !== "string" || !Array.isArray(memory.scope) || !memory.schema) {
    throw new Error("This file must export defineMemory({ kind, scope, schema }) as its default.")
  }
  return memory
}

function describeMemory({ kind, scope, identity, schema }) {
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
