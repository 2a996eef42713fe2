// Importing an app's TypeScript through tsx, as B4 does, with faults traced to the app's files.

import { existsSync, readFileSync, realpathSync } from "node:fs"
import { createRequire } from "node:module"
import { dirname, join, relative, resolve, sep } from "node:path"
import { setTimeout as pause } from "node:timers/promises"
import { fileURLToPath, pathToFileURL } from "node:url"

const CONFIG = "b4.config.ts"
// esbuild's way to place a syntax error, and a stack frame's.
const SYNTAX_ERROR = /^(\/.+?):(\d+):\d+: ERROR: (.*)$/m
const FRAME = /^\s+at .*?(file:\/\/\/.+?|\/.+?)(?:\?[^:]*)?:(\d+):\d+\)?$/gm
// tsx tells of imports from another thread.
const LAST_IMPORTS_MS = 10

export class Loader {
  #sources = new Set()
  #current = CONFIG

  /** `imported` are the URLs of the files that this process has loaded already. */
  constructor(root, imported) {
    this.root = root
    for (const url of imported) this.#noteImport(url)
  }

  async config() {
    this.#requireModuleType()
    this.#current = null
    const { register } = await importTsx(this.root)
    process.setSourceMapsEnabled(true)
    register({ onImport: (url) => this.#noteImport(url) })
    const config = (await this.import(join(this.root, CONFIG))).default
    if (!config || typeof config !== "object") {
      throw new Error(`This file must export an object as its default, not ${typeof config}.`)
    }
    return config
  }

  import(file) {
    this.#current = relative(this.root, file)
    this.dependOn(file)
    return import(pathToFileURL(file).href)
  }

  dependOn(path) {
    this.#sources.add(path)
  }

  async sources() {
    await pause(LAST_IMPORTS_MS)
    return [...this.#sources]
  }

  fault(error) {
    const message = String(error?.message ?? error)
    const syntax = SYNTAX_ERROR.exec(message)
    if (syntax) {
      return { message: syntax[3], file: relative(this.root, syntax[1]), line: Number(syntax[2]) }
    }
    for (const [, place, line] of String(error?.stack).matchAll(FRAME)) {
      const file = place.startsWith("file:") ? fileURLToPath(place) : place
      if (file.startsWith(this.root + sep) && !isPackaged(file) && !isOurs(file)) {
        return { message, file: relative(this.root, file), line: Number(line) }
      }
    }
    return { message, file: this.#current, line: null }
  }

  #noteImport(url) {
    if (url.startsWith("file:") && !isPackaged(url)) this.dependOn(fileURLToPath(url))
  }

  #requireModuleType() {
    this.#current = "package.json"
    const text = readFileSync(join(this.root, "package.json"), "utf8")
    if (JSON.parse(text.replace(/^\uFEFF/, ""))?.type !== "module") {
      throw new Error('B4 needs "type": "module" in this file. Add it (B4_E1006).')
    }
  }
}

/** The manifest of the tsx that B4 itself uses, which under pnpm only B4's own folder can see. */
export function findTsx(root) {
  const folders = [findUp(root, "node_modules/@b4run/cli"), root]
  return folders.map((folder) => folder && locate(folder, "tsx/package.json")).find(Boolean)
}

export function importTsx(root) {
  const manifest = findTsx(root)
  if (!manifest) {
    throw new Error(
      `Reading ${CONFIG} needs tsx, which comes with @b4run/cli. Install the app's packages.`,
    )
  }
  const entry = JSON.parse(readFileSync(manifest, "utf8")).exports["./esm/api"].import
  return import(pathToFileURL(resolve(dirname(manifest), entry.default ?? entry)).href)
}

function locate(folder, specifier) {
  try {
    return createRequire(join(realpathSync.native(folder), "package.json")).resolve(specifier)
  } catch {
    return null
  }
}

function findUp(folder, name) {
  if (existsSync(join(folder, name))) return join(folder, name)
  return folder === dirname(folder) ? null : findUp(dirname(folder), name)
}

function isPackaged(path) {
  return path.includes("/node_modules/")
}

/** This program may be installed in a virtualenv inside the app. */
function isOurs(file) {
  return dirname(file) === dirname(fileURLToPath(import.meta.url))
}
