// Importing the libraries of a spare bridge ahead of a reload, and telling if they are still current.

import { realpathSync, statSync } from "node:fs"
import * as nodeModule from "node:module"
import { join } from "node:path"
import { fileURLToPath } from "node:url"
import { findCore, importCore } from "./capabilities.mjs"
import { findTsx, importTsx } from "./loader.mjs"

export class Libraries {
  /** The files that were imported, none of which is the app's own code. */
  urls = []
  #root
  #stamps = new Map()
  #places

  /** tsx is not registered yet, since it would then keep today's `tsconfig.json`. */
  async import(root) {
    this.#root = root
    this.#places = this.#findPlaces()
    this.#stamp(join(root, "package.json"))
    const hooks = nodeModule.registerHooks({
      load: (url, context, next) => {
        if (url.startsWith("file:")) {
          this.urls.push(url)
          this.#stamp(fileURLToPath(url))
        }
        return next(url, context)
      },
    })
    await importTsx(root)
    // Node would remember a failed import, even once its cause is gone.
    if (findCore(root) && !(await importCore(root))) throw new Error("B4's core does not load.")
    hooks.deregister()
  }

  /** Whether a new process would import the very same files. */
  areCurrent() {
    const unchanged = [...this.#stamps].every(([file, stamp]) => stampOf(file) === stamp)
    return unchanged && this.#findPlaces() === this.#places
  }

  #stamp(file) {
    this.#stamps.set(file, stampOf(file))
  }

  /** pnpm upgrades a package by pointing its link elsewhere, and may leave the old files. */
  #findPlaces() {
    const places = [findTsx(this.#root), findCore(this.#root)]
    return places.map((place) => place && realpathSync.native(place)).join()
  }
}

function stampOf(file) {
  const found = statSync(file, { throwIfNoEntry: false })
  return found && `${found.ino} ${found.ctimeMs} ${found.size}`
}
