// A stand-in for the part of @b4run/core that the bridge uses. It has no planning, memory.md or
// subagents marker, as if those had failed, and its wording is unlike the console's.

import { existsSync, readdirSync, readFileSync } from "node:fs"
import { z } from "zod"

export const nodeMarkerFs = { existsSync, readdirSync, readFileSync }

const tool = (name, shape) => ({ name, description: `Does ${name}.`, schema: z.object(shape) })
const marker = (detect, load) => () => ({ detect: async (...a) => detect(...a), load })

export const createAgentsMdMarker = marker(
  () => true,
  async (_, { appRoot, markerFs, agentsMd }) => {
    const text = markerFs.readFileSync(`${appRoot}/workspace/AGENTS.md`)
    const heading = agentsMd?.writable === false ? "# Project guidance" : "# Memory"
    return { promptFragment: { render: () => `${heading}\n\nNotes:\n\n${text}` } }
  },
)

export const createMemoryMarker = marker(
  (_, { memory }) => memory !== undefined,
  async (_, { memory }) => {
    const lines = (await memory.store.search({})).map(({ id, content }) => `- ${id}: ${content}`)
    const promptFragment = { render: () => `# Long-Term Memory\n\nKnown:\n\n${lines.join("\n")}` }
    return { tools: [tool("remember", { data: memory.schema })], promptFragment }
  },
)

export const createSkillsMarker = marker(
  (folder, { markerFs }) => markerFs.existsSync(`${folder}/skills`),
  async (folder, { markerFs }) => ({
    tools: [tool("readSkill", { name: z.string() })],
    promptFragment: { render: () => `# Skills\n\n${markerFs.readdirSync(`${folder}/skills`)}` },
  }),
)

export const createWorkspaceMarker = marker(
  (_, { appRoot, markerFs }) => markerFs.existsSync(`${appRoot}/workspace`),
  async () => ({ tools: ["writeFile", "editFile", "runBash"].map((name) => tool(name, {})) }),
)
