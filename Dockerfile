# docker build -t dc-engine .
# docker run --network host -v ./robot.yaml:/etc/dc-engine.yaml:ro -v dc-data:/data dc-engine

# The image has what the release's tarball has.
FROM node:24-bookworm AS build
WORKDIR /src
COPY . .
RUN npm ci --ignore-scripts \
  && npm run package -- --release --format tar --arch "$(dpkg --print-architecture)" \
  && mkdir /app \
  && tar -xf packages/*.tar.gz -C /app --strip-components=1

FROM debian:bookworm-slim
# The `network` Measurement runs ping, and tini passes signals on and reaps children.
RUN apt-get update \
  && apt-get install -y --no-install-recommends iputils-ping tini \
  && rm -rf /var/lib/apt/lists/* \
  && useradd --uid 1000 --create-home dc-engine \
  && install -d -o dc-engine -g dc-engine /data \
  && ln -s /app/bin/dc-engine /usr/local/bin/
COPY --from=build /app /app
USER dc-engine
WORKDIR /data
VOLUME /data
ENTRYPOINT ["tini", "--", "dc-engine"]
CMD ["run", "/etc/dc-engine.yaml"]
