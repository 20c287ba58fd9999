ARG NODE_VERSION=24

# The full image has the compiler that better-sqlite3 needs where it finds no prebuilt binary.
FROM node:${NODE_VERSION}-bookworm AS build
WORKDIR /app
COPY package.json package-lock.json .npmrc ./
# The package's own `prepare` needs the source, which comes later so that this slow layer stays cached.
RUN npm ci --ignore-scripts && npm rebuild better-sqlite3
COPY tsconfig.json ./
COPY gen gen
COPY src src
COPY web web
RUN npm run build && chmod +x dist/src/cli/main.js && npm prune --omit=dev --ignore-scripts

FROM node:${NODE_VERSION}-bookworm-slim AS base
COPY LICENSE package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist
COPY src/agent/drivers/oci/*.pl /app/src/agent/drivers/oci/
RUN ln -s /app/dist/src/cli/main.js /usr/local/bin/berth && install -d -o 1000 -g 1000 /data

# The image's `node` user, by number, since Kubernetes' runAsNonRoot cannot verify a name.
USER 1000:1000
VOLUME /data
# A published port cannot reach loopback. Berth refuses these addresses without TLS and a policy, or BERTH_INSECURE=1.
ENV NODE_ENV=production \
    BERTH_LISTEN=0.0.0.0:7480 \
    BERTH_HTTP_LISTEN=0.0.0.0:7481 \
    BERTH_DB=/data/berth.db
EXPOSE 7480 7481
# Tries TLS, then plain HTTP. It sends no secret, and the certificate need not name loopback, so that is not verified.
HEALTHCHECK --interval=10s --timeout=5s --start-period=30s \
    CMD ["node", "-e", "const ask = (scheme, otherwise) => require(scheme).get({ host: '127.0.0.1', port: process.env.BERTH_HTTP_LISTEN.split(':').pop(), path: '/readyz', rejectUnauthorized: false }, (r) => process.exit(r.statusCode === 200 ? 0 : 1)).on('error', otherwise); ask('https', () => ask('http', () => process.exit(1)))"]
ENTRYPOINT ["berth"]
CMD ["serve"]

# A worker for the gvisor and runc drivers. Run it privileged, since it makes namespaces, mounts and cgroups.
FROM base AS sandbox-worker
USER 0:0
COPY deploy/install-sandbox-programs /app/deploy/
RUN bash /app/deploy/install-sandbox-programs && rm -rf /var/lib/apt/lists/*
WORKDIR /data
# An agent has no health port.
HEALTHCHECK NONE
CMD ["agent"]

# The last stage is the default target.
FROM base
