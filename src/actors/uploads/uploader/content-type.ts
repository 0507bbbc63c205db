import { extname } from "node:path";

const TYPES = new Map(
  Object.entries({
    jpg: "image/jpeg",
    jpeg: "image/jpeg",
    png: "image/png",
    gif: "image/gif",
    webp: "image/webp",
    bmp: "image/bmp",
    tif: "image/tiff",
    tiff: "image/tiff",
    pgm: "image/x-portable-graymap",
    ppm: "image/x-portable-pixmap",
    mp4: "video/mp4",
    mkv: "video/x-matroska",
    webm: "video/webm",
    avi: "video/x-msvideo",
    yaml: "application/yaml",
    yml: "application/yaml",
    json: "application/json",
    txt: "text/plain",
    log: "text/plain",
    csv: "text/csv",
    wav: "audio/wav",
    pdf: "application/pdf",
    zip: "application/zip",
    gz: "application/gzip",
  }),
);

/** By the name's ending. Nothing that a browser would run is among them. */
export function contentTypeOf(name: string): string {
  return TYPES.get(extname(name).slice(1).toLowerCase()) ?? "application/octet-stream";
}
