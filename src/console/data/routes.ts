import type { ServerResponse } from "node:http";
import { z } from "zod";
import type { PlotQuery, SeriesQuery } from "../api.js";
import { queryOf } from "../http/requests.js";
import type { Content } from "../routes.js";
import type { TopicsView } from "./view.js";

const LINES_MAX = 32;

const name = z
  .string()
  .min(1)
  .max(1024)
  .regex(/^[^\0]*$/, "a name has no NUL");
const number = z.string().min(1).transform(Number).pipe(z.number());

const line = { topic: name, field: name, origin: z.string().optional() };
const range = {
  from_ms: number.optional(),
  to_ms: number.optional(),
  span_ms: number.pipe(z.number().min(0)).optional(),
  points: number.pipe(z.int().min(2).max(5000)).optional(),
};

const json = z.string().transform((text, context): unknown => {
  try {
    return JSON.parse(text);
  } catch {
    context.addIssue({ code: "custom", message: "it is not JSON" });
    return z.NEVER;
  }
});

const topicQuery = z.strictObject({ topic: name });
const pictureQuery = z.strictObject({ topic: name, origin: line.origin });
const seriesQuery: z.ZodType<SeriesQuery> = z.strictObject({ ...line, ...range });
const plotQuery: z.ZodType<PlotQuery> = z.strictObject({
  lines: json.pipe(z.array(z.strictObject(line)).min(1).max(LINES_MAX)),
  ...range,
});

/** A reading that nobody waits for any more is given up. */
function whileAsked(response: ServerResponse): AbortSignal {
  const gone = new AbortController();
  response.on("close", () => gone.abort());
  return gone.signal;
}

export function dataRoutes(data: TopicsView): Content["get"] {
  return {
    "/api/topics": () => data.topics.get(),
    "/api/topic": ({ request }) => data.detail(queryOf(request, topicQuery).topic),
    "/api/series": ({ request, response }) =>
      data.plots.series(queryOf(request, seriesQuery), whileAsked(response)),
    "/api/plot": ({ request, response }) =>
      data.plots.plot(queryOf(request, plotQuery), whileAsked(response)),
    "/api/picture": ({ request }) => {
      const { topic, origin } = queryOf(request, pictureQuery);
      return data.picture(topic, origin);
    },
  };
}
