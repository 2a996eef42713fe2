// The thread that writes a Node app's model calls. `core/model_calls/call_files.py` has the format.

import { createHash } from "node:crypto"
import { appendFileSync, mkdirSync, readFileSync, rmSync, statSync } from "node:fs"
import { join } from "node:path"
import { parentPort, workerData } from "node:worker_threads"
import { gzipSync } from "node:zlib"

const { appRoot, format, written } = workerData
const PIECE_END = new RegExp(format.pieceEnds.join("|"), "g")
const FACT = new RegExp(format.fact, "g")
const ERROR_EVENT = new RegExp(format.errorEvent)
const KNOWN_THREADS = 32
const PRIVATE = { mode: 0o600 }

const digest = (data, encoding) => createHash("sha256").update(data, encoding).digest("hex")

/** A `pieces` file. Its bytes are held as Latin-1 text, so that a length is a count of bytes. */
class Pieces {
  offsets = new Map()
  size = 0
  unwritten = []

  constructor(file) {
    this.file = file
    const stored = readFileSync(file, "latin1")
    for (const line of stored.split("\n")) this.note(line)
    this.size = stored.length
  }

  note(piece, key = digest(piece, "latin1")) {
    if (piece) this.offsets.set(key, this.size)
    this.size += piece.length + 1
  }

  put(piece) {
    const key = digest(piece, "latin1")
    if (!this.offsets.has(key)) {
      this.note(piece, key)
      this.unwritten.push(piece, "\n")
    }
    return [this.offsets.get(key), piece.length]
  }

  putRequest(request) {
    const body = Buffer.from(request).toString("latin1")
    const ends = [...body.matchAll(PIECE_END)].map((match) => match.index + match[0].length)
    let places = [0, ...ends].map((start, number) => this.put(body.slice(start, ends[number])))
    let depth = 0
    for (; places.length > 1; depth += 1) {
      const groups = []
      while (places.length) groups.push(places.splice(0, format.groupSize))
      places = groups.map((group) => this.put(JSON.stringify(group)))
    }
    return [...places[0], depth]
  }

  save() {
    appendFileSync(this.file, this.unwritten.splice(0).join(""), "latin1")
    this.changedAt = statSync(this.file).ctimeMs
  }
}

const known = new Map()

function piecesAt(file) {
  appendFileSync(file, "", PRIVATE)
  const [kept, { size, ctimeMs }] = [known.get(file), statSync(file)]
  if (kept?.size === size && kept.changedAt === ctimeMs) return kept
  if (known.size >= KNOWN_THREADS) known.clear()
  return known.set(file, new Pieces(file)).get(file)
}

function factsIn(reply) {
  const stated = [...reply.matchAll(FACT)].filter(([, , value]) => value !== "0")
  const facts = Object.fromEntries(stated.map(([, key, value]) => [key, JSON.parse(value)]))
  return ERROR_EVENT.test(reply) ? { ...facts, status: "failed" } : facts
}

function carryOut({ thread, remove, fields, request, reply }) {
  const folder = join(appRoot, ".b4/tui/calls", digest(thread).slice(0, 32))
  if (remove) return rmSync(folder, { recursive: true, force: true })
  mkdirSync(folder, { recursive: true, mode: 0o700 })
  const pieces = piecesAt(join(folder, "pieces"))
  if (reply) fields.facts = factsIn(Buffer.from(reply).toString())
  if (pieces.size < format.maxThreadBytes) {
    if (request) fields.request = pieces.putRequest(request)
    if (reply) fields.reply = [...pieces.put(gzipSync(reply).toString("latin1")), 0]
    pieces.save()
  }
  appendFileSync(join(folder, "calls.jsonl"), `\n${JSON.stringify(fields)}`, PRIVATE)
}

parentPort.on("message", (job) => {
  try {
    carryOut(job)
  } catch (error) {
    parentPort.postMessage({ message: error.message })
  }
  Atomics.add(written, 0, 1)
  Atomics.notify(written, 0)
})
