# docker build -t dc-engine .
# docker run --network host -v ./robot.yaml:/etc/dc-engine.yaml:ro -v dc-data:/data dc-engine

# This image has the compiler that SQLite may need.
FROM node:22-bookworm AS build
WORKDIR /app
COPY . .
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:22-bookworm-slim
# The `network` Measurement runs ping, and tini passes signals on and reaps children.
RUN apt-get update \
  && apt-get install -y --no-install-recommends iputils-ping tini \
  && rm -rf /var/lib/apt/lists/* \
  && install -d -o node -g node /data
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/config /app/config
COPY --from=build /app/dist /app/dist
USER node
WORKDIR /data
VOLUME /data
ENTRYPOINT ["tini", "--", "node", "/app/dist/cli/main.js"]
CMD ["run", "/etc/dc-engine.yaml"]
