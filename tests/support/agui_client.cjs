// Runs AG-UI's own client: an order on each line of stdin, and a report on each line of stdout.
const { HttpAgent } = require(process.argv[2])

const agents = new Map()
let complaints = []
console.warn = console.error = (...parts) => complaints.push(parts.join(" "))

require("node:readline").createInterface({ input: process.stdin }).on("line", async (line) => {
  const { url, thread, added, abortOn, parameters } = JSON.parse(line)
  if (!agents.has(thread)) agents.set(thread, new HttpAgent({ url, threadId: thread }))
  const agent = agents.get(thread)
  const events = []
  complaints = []
  agent.addMessages(added.map((message) => ({ ...message, id: crypto.randomUUID() })))
  const onEvent = ({ event }) => {
    events.push(event)
    if (event.type === abortOn) agent.abortRun()
  }
  await agent.runAgent(parameters, { onEvent }).catch((error) => complaints.push(String(error)))
  process.stdout.write(`${JSON.stringify({ events, complaints, messages: agent.messages })}\n`)
})
