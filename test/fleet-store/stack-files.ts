import { readFileSync } from "node:fs";
import { parse } from "yaml";

export const repoUrl = (path) => new URL(`../../${path}`, import.meta.url);
export const repoText = (path) => readFileSync(repoUrl(path), "utf8");

export const compose = parse(repoText("docker-compose.yml"), { merge: true });
export const { datasources } = parse(repoText("docker/grafana/datasources/fleet.yaml"));
export const dashboard = JSON.parse(repoText("docker/grafana/dashboards/fleet-overview.json"));
