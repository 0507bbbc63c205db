import { join } from "node:path";
import type { Observable } from "rxjs";
import type { Runtime } from "../actors/runtime.js";
import type { Supervisor } from "../actors/supervisor.js";
import { isSameSetting } from "../config/changes.js";
import type { ConsoleSettings } from "../config/console.js";
import type { Config } from "../config/model.js";
import { SQLITE_FILE_NAME } from "../plugins/destinations/sqlite/file-name.js";
import { type FolderListener, listenIn } from "../protocols/local/folder-socket.js";
import type { Status } from "../record/ledger.js";
import type { RoutedRecord } from "../record/routed.js";
import {
  type Listening,
  listen,
  pathOf,
  requireToken,
  serverOf,
  servesOnlyProbes,
} from "./http/listener.js";
import { Sections } from "./sections.js";
import type { ViewDeps } from "./views.js";

/** In the data folder. `dc-engine console` passes requests on to it. */
export const CONSOLE_SOCKET = "console.sock";

/** The running engine, as the console sees it. */
interface ConsoleSubject {
  readonly config: Config;
  readonly runtime: Runtime;
  readonly supervisor: Supervisor;
  readonly records: Observable<readonly RoutedRecord[]>;
}

function storePathOf({ destinations, shipper, resolvePath }: Config): string {
  const store = destinations.find(({ definition }) => definition.kind === "sqlite");
  const path = (store?.config as { path?: string } | undefined)?.path;
  return path === undefined ? join(shipper.data_dir, SQLITE_FILE_NAME) : resolvePath(path);
}

/** The console inside an engine. Until a view is asked for, it observes nothing. */
export class EngineConsole {
  #subject: ConsoleSubject;
  #sections: Sections;
  /** What `#listening` was opened with. */
  #settings: ConsoleSettings | undefined;
  #listening: Listening | undefined;
  #offered: Promise<FolderListener> | undefined;

  constructor(subject: ConsoleSubject) {
    this.#subject = subject;
    this.#sections = this.#newSections();
  }

  #newSections(): Sections {
    const { config, runtime, supervisor } = this.#subject;
    return new Sections({
      dataDir: config.shipper.data_dir,
      runtime,
      status: () => this.#status(),
      readiness: () => supervisor.readiness(),
      health: () => supervisor.bridge?.stages.links?.health() ?? [],
      viewParts: () => this.#viewParts(),
    });
  }

  get url(): string | undefined {
    return this.#listening?.url;
  }

  async listen(settings: ConsoleSettings): Promise<void> {
    const { supervisor, runtime } = this.#subject;
    if (servesOnlyProbes(settings)) {
      const outcome = "so only /health and /ready are served; set console.token for the rest";
      runtime.log.warn({}, `console.listen is not on loopback and there is no token, ${outcome}`);
    }
    if (settings.announce) await this.#sections.views();
    const handle: Sections["handle"] = (request, response) =>
      this.#sections.handle(request, response);
    this.#listening = await listen(settings, { readiness: () => supervisor.readiness(), handle });
    this.#settings = settings;
    if (!settings.announce) runtime.log.info({ url: this.url }, "serving the console");
  }

  /** The views start afresh, since they show the configuration and hide its secrets. */
  async reconfigure(config: Config): Promise<boolean> {
    const [before, old] = [this.#subject.config, this.#sections];
    this.#subject = { ...this.#subject, config };
    if (!isSameSetting(before.raw.input, config.raw.input)) {
      this.#sections = this.#newSections();
      await old.close();
    }
    if (isSameSetting(this.#settings, config.console)) return false;
    await this.#listening?.close();
    [this.#listening, this.#settings] = [undefined, undefined];
    if (config.console) await this.listen(config.console);
    return true;
  }

  /** Serves it in the data folder too, where only the folder's owner can connect. */
  async offer(): Promise<void> {
    const server = serverOf(async (request, response) => {
      // `dc-engine console` sends none when it has checked a token of its own.
      if (request.headers.authorization !== undefined) {
        requireToken(request, pathOf(request), this.#subject.config.console?.token);
      }
      return this.#sections.handle(request, response);
    });
    this.#offered ??= listenIn(this.#subject.config.shipper.data_dir, CONSOLE_SOCKET, (socket) =>
      server.emit("connection", socket),
    );
    await this.#offered;
  }

  async close(): Promise<void> {
    await this.#listening?.close();
    await (await this.#offered?.catch(() => undefined))?.close();
    await this.#sections.close();
  }

  async #status(): Promise<Status> {
    const status = await this.#subject.supervisor.status();
    if (!status) throw new Error("the engine is starting");
    return status;
  }

  async #viewParts(): Promise<ViewDeps> {
    const { config, runtime, records, supervisor } = this.#subject;
    const { maskOf } = await import("../support/redact.js");
    const { openFleetStore } = await import("../plugins/fleet-store.js");
    const { shipper, ruleEngine, resolvePath } = config;
    const dataDir = shipper.data_dir;
    const servers = { postgres: ruleEngine?.postgres, resolvePath, clock: runtime.clock };
    return {
      config,
      isLive: true,
      ownsFolder: () => supervisor.bridge !== undefined,
      runtime,
      records,
      stages: () => this.#subject.supervisor.bridge?.stages,
      dataDir,
      status: () => this.#status(),
      mask: maskOf([config.raw.input, config.console]),
      store: await openFleetStore({ ...servers, dataDir, visitor: true }),
      storePath: storePathOf(config),
    };
  }
}
