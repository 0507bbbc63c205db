import type { BridgeService, ServiceParts } from "../bridge/service.js";

export class FilesService implements BridgeService {
  readonly entries: BridgeService["entries"] = [];
  readonly parts: ServiceParts;

  constructor(parts: ServiceParts) {
    this.parts = parts;
  }
}
