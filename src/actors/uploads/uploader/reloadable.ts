import type { FolderListener } from "../../../protocols/local/folder-socket.js";
import type { PartChange } from "../../../record/lifecycle.js";
import { ConfigError, messageOf } from "../../../support/errors.js";
import { Mutex } from "../../../support/mutex.js";
import { offerActors } from "../../inspector/offer.js";
import type { Runtime } from "../../runtime.js";
import type { FilesPlan } from "../plan.js";
import { serveUploaderReload } from "../reload-socket.js";
import { startUploader } from "./uploader.js";

/** The Uploader of a process. A reload with another plan starts it anew; its queue is on disk. */
export class ReloadableUploader {
  /** Settles as the Uploader does that ends by itself. */
  readonly ended: Promise<unknown>;
  readonly #runtime: Runtime;
  readonly #mutex = new Mutex();
  #end: (ending: Promise<unknown>) => void = () => undefined;
  #plan: FilesPlan;
  #stopRunning: (() => Promise<void>) | undefined;
  #listener: FolderListener | undefined;

  private constructor(plan: FilesPlan, runtime: Runtime) {
    this.#plan = plan;
    this.#runtime = runtime;
    this.ended = new Promise((resolve) => {
      this.#end = resolve;
    });
  }

  static async start(plan: FilesPlan, runtime: Runtime): Promise<ReloadableUploader> {
    const uploader = new ReloadableUploader(plan, runtime);
    await uploader.#start(plan);
    return uploader;
  }

  async serveReloads(load: () => Promise<FilesPlan>): Promise<void> {
    try {
      this.#listener = await serveUploaderReload(this.#plan.dataDir, () => this.reload(load));
    } catch (error) {
      this.#runtime.log.warn({}, `only SIGHUP can reload this Uploader: ${messageOf(error)}`);
    }
  }

  reload(load: () => Promise<FilesPlan>): Promise<PartChange[]> {
    return this.#mutex.runExclusive(async () => {
      const [before, plan] = [this.#plan, await load()];
      const { isSameSetting } = await import("../../../config/changes.js");
      if (!this.#stopRunning || isSameSetting(before, plan)) return [];
      if (plan.dataDir !== before.dataDir || plan.origin !== before.origin) {
        throw new ConfigError(
          "a reload cannot change origin or shipper.data_dir; restart the Uploader",
        );
      }
      await this.#stop();
      await this.#start(plan).catch(async (error) => {
        await this.#start(before).catch((cause) => this.#end(Promise.reject(cause)));
        throw error;
      });
      return [{ part: "uploader", change: "restarted" }];
    });
  }

  async stop(): Promise<void> {
    await this.#listener?.close();
    await this.#mutex.runExclusive(() => this.#stop());
  }

  async #start(plan: FilesPlan): Promise<void> {
    const uploader = await startUploader(plan, this.#runtime);
    const offer = { process: "uploader", dataDir: plan.dataDir, settings: plan };
    const withdraw = await offerActors(offer, this.#runtime);
    const stop = (): Promise<void> => uploader.stop().finally(withdraw);
    const onEnd = (): void => {
      if (this.#stopRunning === stop) this.#end(uploader.ended);
    };
    this.#plan = plan;
    this.#stopRunning = stop;
    uploader.ended.then(onEnd, onEnd);
  }

  async #stop(): Promise<void> {
    const stop = this.#stopRunning;
    this.#stopRunning = undefined;
    await stop?.();
  }
}
