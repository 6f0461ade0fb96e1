ARG BASE=node:22-bookworm-slim
FROM $BASE
RUN apt-get update \
  && apt-get install -y --no-install-recommends python3 \
  && rm -rf /var/lib/apt/lists/*

WORKDIR /app
ENV CODEWRIGHT_CACHE=/app/cache CODEWRIGHT_HOME=/data PATH=/app/node_modules/.bin:$PATH
COPY codewright-*.tgz ./
RUN npm install ./codewright-*.tgz

# An empty cell installs the packages that codewright.yaml names. It needs no jail.
COPY codewright.yaml ./
RUN echo pass | codewright exec --backend local \
  && install -d -o 1000 /data

USER 1000
EXPOSE 8080
CMD ["codewright", "serve", "--host", "0.0.0.0", "--port", "8080"]
