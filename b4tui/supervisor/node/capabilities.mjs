// What B4 adds to an agent: built-in tools and sections of its prompt. The app's own B4 is asked,
// because both differ from version to version.

import { existsSync, readFileSync, realpathSync } from "node:fs"
import { createRequire } from "node:module"
import { basename, join } from "node:path"
import { pathToFileURL } from "node:url"

// Each of B4's markers, in B4's order, with the part of the prompt that it writes.
const MARKERS = {
  createPlanningMarker: "planning",
  createAgentsMdMarker: "agents_md",
  createMemoryMdMarker: "memory_md",
  createMemoryMarker: "memory_index",
  createSkillsMarker: "skills",
  createSubagentsMarker: "subagents",
  createWorkspaceMarker: null,
}
// These change while the app runs. B4 gets a placeholder, and only the text before it is kept.
const LIVE_FILES = ["AGENTS.md", "memory.md"]
const PLACEHOLDER = "<live content>"
const SCHEMA_OPTIONS = { unrepresentable: "any" }

/** `@b4run/core`, or null if it is not installed or will not load. */
export async function importCore(root) {
  const folder = findCore(root)
  try {
    const { exports } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"))
    const load = (entry) => import(pathToFileURL(join(folder, exports[entry].default)).href)
    return { ...(await load(".")), ...(await load("./node")) }
  } catch {
    return null
  }
}

/** The folder of `@b4run/core`. Under pnpm, only the CLI's own folder can see it. */
export function findCore(root) {
  return findPackage(findPackage(root, "@b4run/cli") ?? root, "@b4run/core")
}

function findPackage(from, name) {
  const homes = createRequire(join(realpathSync(from), "package.json")).resolve.paths(name)
  return homes.map((home) => join(home, name)).find((folder) => existsSync(folder))
}

/** `agent` has the route's `folder`, `descriptor`, `memory` and `subagents`. */
export async function capabilitiesOf(core, root, config, agent) {
  if (!core) return { tools: expectedTools(root, config, agent), sections: {} }
  const context = markerContext(core, root, config, agent)
  const found = { tools: [], sections: {} }
  for (const [factory, part] of Object.entries(MARKERS)) {
    try {
      const marker = core[factory]()
      if (!(await marker.detect(agent.folder, context))) continue
      const added = await marker.load(agent.folder, context)
      const { tools = [], stateFields = [], promptFragment } = added
      for (const { name, description, schema } of tools) {
        found.tools.push({ name, description, parameters: schema?.toJSONSchema?.(SCHEMA_OPTIONS) })
      }
      const state = Object.fromEntries(stateFields.map((field) => [field.name, field.default]))
      if (part) found.sections[part] = promptFragment?.render(state).split(PLACEHOLDER)[0] ?? ""
    } catch {
      // B4 reports this when the route runs. The console then words that part itself.
    }
  }
  return found
}

function markerContext(core, root, config, { descriptor, memory, subagents }) {
  const markerFs = { ...core.nodeMarkerFs }
  const ofLiveFile = { existsSync: true, statSizeSync: 1, readFileSync: PLACEHOLDER }
  for (const [method, answer] of Object.entries(ofLiveFile)) {
    markerFs[method] = (path) =>
      LIVE_FILES.includes(basename(path)) ? answer : core.nodeMarkerFs[method](path)
  }
  return {
    appRoot: root,
    descriptor,
    markerFs,
    agentsMd: config.agentsMd,
    workspaceRoot: config.sandbox ? "/workspace" : undefined,
    subagentRegistry: Object.entries(subagents).map(([name, description]) => ({
      name,
      description: description || "No description provided.",
      rule: { action: "allow" },
    })),
    memory: memory && {
      defined: memory,
      schema: memory.schema,
      writes: config.memory?.writes ?? "candidate",
      now: () => new Date().toISOString(),
      store: { search: async () => [{ id: PLACEHOLDER, content: "", updatedAt: "" }] },
    },
  }
}

/** The names that B4 0.15 would add. */
function expectedTools(root, config, { folder, memory, subagents }) {
  const hasWorkspace = config.sandbox || existsSync(join(root, "workspace"))
  const names = [
    existsSync(join(folder, "plan.md")) && "writeTodos",
    memory && "recall",
    memory && config.memory?.writes !== "off" && "remember",
    existsSync(join(folder, "skills")) && "readSkill",
    Object.keys(subagents).length > 0 && "task",
    hasWorkspace && ["readFile", "writeFile", "editFile", "listDir", "runBash"],
  ]
  return names.flat().flatMap((name) => (name ? [{ name }] : []))
}
