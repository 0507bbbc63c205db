/** The routes of robots, Alerts, Silences, fetches and the report, and what each may be sent. */
import type { IncomingMessage } from "node:http";
import { z } from "zod";
import { csvOf, readReport, reportRangeOf } from "../../actors/rules/report.js";
import { startSilence } from "../../actors/rules/silences.js";
import { ALERT_STATUSES, NOTE_LENGTH_MAX, SILENCE_MS_MAX } from "../../record/alert.js";
import type {
  AlertQuery,
  FetchBody,
  NoteBody,
  ReportQuery,
  ReportRow,
  SilenceBody,
} from "../api.js";
import { headersFor, markAsDownload } from "../http/reply.js";
import { bodyOf, queryOf } from "../http/requests.js";
import type { Content } from "../routes.js";
import type { AlertsView } from "./alerts.js";
import { sendCapture } from "./capture-file.js";
import type { ExportsView } from "./exports.js";
import { FetchesView } from "./fetches.js";
import { OwnHistory } from "./own-history.js";
import { asHttpError, numberOf } from "./refusals.js";
import { type RobotDetailDeps, RobotDetailView } from "./robot-detail.js";

const name = z.string().min(1).max(1024);
const note = z.string().max(NOTE_LENGTH_MAX);
const whole = z
  .string()
  .regex(/^\d{1,9}$/, "expected a whole number")
  .transform(Number);

const robotQuery = z.strictObject({ id: name });
const ofRobotQuery = z.strictObject({ robot: name.optional() });

const alertQuery: z.ZodType<AlertQuery> = ofRobotQuery.extend({
  status: z.enum([...ALERT_STATUSES, "unresolved"]).optional(),
  limit: whole.pipe(z.number().min(1).max(5000)).optional(),
  offset: whole.optional(),
});

const reportQuery: z.ZodType<ReportQuery> = ofRobotQuery.extend({
  since: z.string().optional(),
  until: z.string().optional(),
});

const noteBody: z.ZodType<NoteBody> = z.strictObject({ note: note.optional() });

const silenceBody: z.ZodType<SilenceBody> = z.strictObject({
  robot_id: name,
  duration_ms: z.int().positive().max(SILENCE_MS_MAX),
  alert_type: name.optional(),
  reason: note.optional(),
});

const fetchBody: z.ZodType<FetchBody> = z.strictObject({
  robot_id: z.string(),
  start: z.string(),
  end: z.string(),
  topics: z.array(name).optional(),
});

interface FleetRouteDeps extends Omit<RobotDetailDeps, "ownHistory"> {
  readonly alerts: AlertsView;
  readonly exports: ExportsView;
}

export function fleetRoutes(deps: FleetRouteDeps): Pick<Content, "get" | "post" | "downloads"> {
  const { store, robots, alerts, exports } = deps;
  const fetches = new FetchesView(deps);
  const ownHistory = new OwnHistory(deps);
  const robot = new RobotDetailView({ ...deps, ownHistory });
  const noteOf = async (request: IncomingMessage): Promise<string | undefined> =>
    (await bodyOf(request, noteBody, {})).note;
  const report = async (request: IncomingMessage): Promise<ReportRow[]> => {
    const query = queryOf(request, reportQuery);
    return readReport(store, reportRangeOf(query), query.robot);
  };
  return {
    get: {
      "/api/fleet": () => robots.follow()(),
      "/api/robot": ({ request }) => robot.detail(queryOf(request, robotQuery).id),
      "/api/robot/history": ({ request }) => robot.history(queryOf(request, robotQuery).id),
      "/api/report": async ({ request }) => ({ rows: await report(request).catch(asHttpError) }),
      "/api/alerts": ({ request }) => {
        const query = queryOf(request, alertQuery);
        return Object.keys(query).length > 0 ? alerts.page(query) : alerts.list();
      },
      "/api/alerts/:id": ({ id }) => alerts.detail(id),
      "/api/fetches": ({ request }) => fetches.list(queryOf(request, ofRobotQuery).robot),
      "/api/fetches/:id": ({ id }) => fetches.get(id),
      "/api/exports": ({ request }) => exports.list(queryOf(request, ofRobotQuery).robot),
    },
    downloads: {
      "/api/alerts/:id/capture": async ({ id, response }) =>
        sendCapture(response, await alerts.capture(id)),
      "/api/fetches/:id/file": async ({ id, response }) =>
        sendCapture(response, await fetches.file(id)),
      "/api/exports/:id/file": ({ id, response }) => sendCapture(response, exports.file(id)),
      "/api/report.csv": async ({ request, response }) => {
        const csv = csvOf(await report(request).catch(asHttpError));
        markAsDownload(response, "report.csv");
        response.writeHead(200, headersFor("text/csv; charset=utf-8")).end(csv);
      },
    },
    post: {
      "/api/alerts/:id/ack": async ({ id, request }) =>
        alerts.change(id, "acknowledge", await noteOf(request)),
      "/api/alerts/:id/resolve": async ({ id, request }) =>
        alerts.change(id, "resolve", await noteOf(request)),
      "/api/silences": async ({ request }) => {
        const { robot_id, duration_ms, alert_type, reason } = await bodyOf(request, silenceBody);
        const silence = { robot: robot_id, durationMs: duration_ms, type: alert_type, reason };
        return startSilence(store, silence).catch(asHttpError);
      },
      "/api/silences/:id/end": ({ id }) =>
        store.unsilence(numberOf(id, "Silence")).catch(asHttpError),
      "/api/fetches": async ({ request }) => fetches.add(await bodyOf(request, fetchBody)),
      "/api/fetches/:id/cancel": ({ id }) => fetches.cancel(id),
      "/api/exports": async ({ request }) => {
        const body = await bodyOf(request, fetchBody);
        ownHistory.forget();
        return ownHistory
          .originsOf(body.robot_id)
          .then((origins) => exports.add(body, origins))
          .catch(asHttpError);
      },
      "/api/exports/:id/cancel": ({ id }) => exports.cancel(id),
    },
  };
}
