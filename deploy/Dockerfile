# This file has not been built with Docker. Its steps have been run by hand.
# From the repository's root: docker build -f deploy/Dockerfile -t retake .
# It needs a database: docker run -e RETAKE_DB=postgres://… -p 127.0.0.1:7383:7383 retake
FROM node:22-slim AS build
WORKDIR /retake
COPY . .
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM node:22-slim
WORKDIR /retake
COPY --from=build /retake/package.json ./
COPY --from=build /retake/node_modules node_modules
COPY --from=build /retake/dist dist
USER node
EXPOSE 7383
HEALTHCHECK CMD ["node", "-e", "fetch('http://127.0.0.1:7383/healthz').then((r) => process.exit(r.ok ? 0 : 1))"]
ENTRYPOINT ["node", "dist/cli.js"]
CMD ["serve", "--host", "0.0.0.0"]
